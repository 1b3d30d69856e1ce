"""Winograd's minimal filtering F(m, r): `Y = A' [(G g G') * (B' d B)] A`, per axis."""
