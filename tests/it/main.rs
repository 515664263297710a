//! The one integration binary. Its tests drive the real `signalbox`.

mod support;
