//! The hooks that `install!` defines beside those on the heaps.
