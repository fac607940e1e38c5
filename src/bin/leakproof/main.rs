//! The `leakproof` executable: the meters, the re-enactments for `demo`, and the library's command.

mod reenactments;

use std::process::ExitCode;

use leakproof::Api;

use reenactments::{ALL, Reenactment, Twin};

leakproof::install!();

fn main() -> ExitCode {
    let demos = ALL.map(|Reenactment { name, story, declare }| {
        let declare: Box<dyn Fn(&mut Api, bool)> = Box::new(move |api, is_faulty| {
            declare(api, if is_faulty { Twin::Faulty } else { Twin::Fixed });
        });
        (name, story, declare)
    });
    leakproof::__command(&demos)
}
