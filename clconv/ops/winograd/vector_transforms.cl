// All three of Winograd's transforms in one program, on vectors.
//
// Defines     those of transform.cl, three times: behind INPUT_, WEIGHTS_ and OUTPUT_
#include "vector/lanes.cl"

#define VALUE VECTOR
#define MATRIX_D OWN(MATRIX_D)
#define MATRIX_H OWN(MATRIX_H)
#define MATRIX_W OWN(MATRIX_W)
#define FROM_D OWN(FROM_D)
#define FROM_H OWN(FROM_H)
#define FROM_W OWN(FROM_W)
#define TO_D OWN(TO_D)
#define TO_H OWN(TO_H)
#define TO_W OWN(TO_W)

#define OWN(name) INPUT_##name
#define transform transform_input
#include "winograd/transform.cl"
#undef OWN
#undef transform

#define OWN(name) WEIGHTS_##name
#define transform transform_weights
#include "winograd/transform.cl"
#undef OWN
#undef transform

#define OWN(name) OUTPUT_##name
#define transform transform_output
#include "winograd/transform.cl"

#define POINTS_D INPUT_TO_D
#define POINTS_H INPUT_TO_H
#define POINTS_W INPUT_TO_W
#define POINTS (POINTS_D * POINTS_H * POINTS_W)
#define EACH_POINT UNROLL(d, POINTS_D) UNROLL(h, POINTS_H) UNROLL(w, POINTS_W)
#define POINT ((d * POINTS_H + h) * POINTS_W + w)
