//! LiteRT.
