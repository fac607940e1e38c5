//! Checks one re-enactment, with the arguments and the output of its twin in `tests/c`.

#[path = "../../../../src/bin/leakproof/reenactments/mod.rs"]
#[expect(dead_code, reason = "the stories are not told here")]
mod reenactments;

use reenactments::{ALL, Twin};

leakproof::install!();

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1));
    let [name, twin, seed] = &words[..] else { panic!("give a name, a twin and a seed") };
    let subject = ALL.iter().find(|it| it.name == name).expect("a re-enactment's name");
    let twin = if twin == "faulty" { Twin::Faulty } else { Twin::Fixed };
    let check = leakproof::Check::new().seed(seed.parse().expect("a seed")).save(false);
    println!("{}", check.run(|api| (subject.declare)(api, twin)).to_json());
}
