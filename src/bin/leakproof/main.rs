//! The `leakproof` executable: the meters, the re-enactments for `demo`, and the library's command.

mod reenactments;

use std::process::ExitCode;

use leakproof::Api;

use reenactments::{ALL, Reenactment, Twin};

leakproof::install!();

/// Declares a re-enactment. The flag says whether its faulty twin is wanted.
type Declare = Box<dyn Fn(&mut Api, bool)>;

fn main() -> ExitCode {
    let demos = ALL.map(|Reenactment { name, story, declare }| {
        let declare: Declare = Box::new(move |api, is_faulty| {
            declare(api, if is_faulty { Twin::Faulty } else { Twin::Fixed });
        });
        (name, story, declare)
    });
    leakproof::__command(&demos)
}
