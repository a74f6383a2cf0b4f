/* Special functions that the C library lacks, in float64. */
#ifndef WK_BASE_SPECIAL_MATH_H
#define WK_BASE_SPECIAL_MATH_H

#include <math.h>

/* Halley's method from Winitzki's estimate, which has three digits. */
static inline double wk_inverse_erf(double y) {
  double size = fabs(y);
  if (!(size < 1)) return size == 1 ? y * INFINITY : NAN;
  if (size < 1e-9) return y * 0.886226925452758;
  double w = log((1 - size) * (1 + size)), middle = 4.330746750799873 + w / 2;
  double x =
      size < 0.01 ? size * 0.886226925452758 : sqrt(sqrt(middle * middle - w / 0.147) - middle);
  for (int i = 0; i < 3; i++) {
    double excess = size < 0.5 ? erf(x) - size : (1 - size) - erfc(x);
    x -= excess / (1.1283791670955126 * exp(-x * x) + x * excess);
  }
  return copysign(x, y);
}

/* The sum of (x + k)^-power over k from 0, for x > 0, by Euler and Maclaurin's formula. For a power
 * of 1 it leaves out the infinite constant, which makes it minus the digamma function. */
static inline double wk_hurwitz_zeta(double power, double x) {
  const double bernoulli_over_factorial[] = {1.0 / 12,         -1.0 / 720,
                                             1.0 / 30240,      -1.0 / 1209600,
                                             1.0 / 47900160,   -691.0 / 1307674368000.0,
                                             1 / 74724249600.0};
  double sum = 0;
  for (int k = 0; k < 12; k++) sum += power == 1 ? 1 / (x + k) : pow(x + k, -power);
  x += 12;
  double term = pow(x, -power);
  sum += term / 2 + (power == 1 ? -log(x) : pow(x, 1 - power) / (power - 1));
  term *= power / x;
  for (int k = 0; k < 7; k++) {
    sum += bernoulli_over_factorial[k] * term;
    term *= (power + 2 * k + 1) * (power + 2 * k + 2) / (x * x);
  }
  return sum;
}

/* The derivative of that order of the digamma function. At a pole with no one sign it is NaN,
 * except at 0, which has a sign of its own. */
static inline double wk_polygamma(double x, double order) {
  double power = order + 1, sign = fmod(power, 2) == 0 ? 1 : -1, fraction = x - floor(x), sum;
  if (x == 0)
    sum = pow(x, -power);
  else if (!(x < 0))
    sum = wk_hurwitz_zeta(power, x);
  else if (x == floor(x))
    sum = sign > 0 && isfinite(x) ? INFINITY : NAN;
  else /* the terms below zero, mirrored, are the difference of two sums */
    sum = wk_hurwitz_zeta(power, fraction) +
          sign * (wk_hurwitz_zeta(power, ceil(x) - x) - wk_hurwitz_zeta(power, 1 - x));
  return sign * tgamma(power) * sum;
}

#endif
