//! A program that links the library asks for it by the name under which it is installed.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libleakproof.so");
}
