// Message passing and store buffering, at each scope: between two waves of a block (near), and
// between two blocks (far). z[0] and z[1] are the two locations.
#include "bugs.h"

enum Form { PLAIN, FENCES, ORDERS };

template <Scope S, Form F> DEV void message_passing(PARAMETERS, int side) {
  if (side == 0) {
    z[1] = x[0];
    if (F == FENCES) fence<S>();
    store<F == ORDERS ? RELEASE : LOOSE, S>(z, 1);
  }
  if (side == 1) {
    while (!load<F == ORDERS ? ACQUIRE : LOOSE, S>(z)) {}
    if (F == FENCES) fence<S>(); else opaque();
    *y = z[1];
  }
}

template <Scope S, Form F> DEV void store_buffering(PARAMETERS, int side) {
  if (side < 0) return;
  if (F == PLAIN) z[side] = 1; else store<F == ORDERS ? RELEASE : LOOSE, S>(z + side, 1);
  if (F != ORDERS) fence<S>();
  y[side] = F == PLAIN ? z[1 - side] : load<F == ORDERS ? ACQUIRE : LOOSE, S>(z + 1 - side);
}

DEV int side(int other) { int i = bid_x() * 64 + tid_x(); return i == 0 ? 0 : i == other ? 1 : -1; }
#define PLACES(test, S, F)                                                         \
  KERNEL(64) test##_##S##_##F##_near(PARAMETERS) { test<S, F>(x, y, z, side(32)); } \
  KERNEL(64) test##_##S##_##F##_far(PARAMETERS) { test<S, F>(x, y, z, side(64)); }
#define FORMS(test, S) PLACES(test, S, PLAIN) PLACES(test, S, FENCES) PLACES(test, S, ORDERS)
#define SCOPES(test) FORMS(test, BLOCK) FORMS(test, DEVICE) FORMS(test, SYSTEM)
SCOPES(message_passing)
SCOPES(store_buffering)
