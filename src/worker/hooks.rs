//! The hooks that `install!` adds for the resources that are only counts.

#[doc(hidden)]
#[macro_export]
macro_rules! __resource_hooks {
    () => {};
}
