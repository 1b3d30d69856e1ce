// On average this factor adds half of TF32's last place, so that truncation rounds. It keeps Inf and NaN.
#define ROUNDING (1 + 0x1.7p-12f)
