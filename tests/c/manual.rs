//! The manual's programs run, and so does the test that a report prints.

use crate::{Program, ROOT, expect};

fn blocks(page: &'static str, language: &str) -> Vec<&'static str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

const C: &str = include_str!("../../docs/c.md");
const CPP: &str = include_str!("../../docs/cpp.md");

fn engine() -> String {
    format!("-I{ROOT}/tests/c/project")
}

/// `source` with the test that `report` prints as its `main`.
fn with_the_replay(source: &str, report: &str) -> String {
    let lines = report.lines().skip_while(|line| !line.contains("to replay it")).skip(1);
    let test = Vec::from_iter(lines.take_while(|line| line.starts_with("      "))).join("\n");
    format!("{}int main(void) {{\n{test}\n}}\n", source.split("int main(").next().unwrap())
}

#[test]
fn in_c() {
    let [source] = blocks(C, "c")[..] else { panic!("the page has one program") };
    let text = Program::of_text("first.c", source, &[]).text(&[], 1);
    for line in blocks(C, "text")[0].lines() {
        assert!(text.contains(line.trim_end_matches("..")), "no `{line}` in\n{text}");
    }
    let text = Program::of_text("again.c", &with_the_replay(source, &text), &[]).text(&[], 1);
    assert!(text.contains("leak: 64 B") && text.contains("covered 1 case"), "{text}");
}

#[test]
fn in_cpp() {
    let all = blocks(CPP, "cpp");
    let [first, others @ ..] = &all[..] else { panic!("the page has programs") };
    let program = Program::of_text("first.cpp", first, &[&engine()]);
    program.text(&[], 0);
    let text = expect(program.command(&[]).env("FAULTY", "1"), 1);
    for line in blocks(CPP, "text")[0].lines() {
        assert!(text.contains(line.trim_end_matches("..")), "no `{line}` in\n{text}");
    }
    let again = Program::of_text("again.cpp", &with_the_replay(first, &text), &[&engine()]);
    let (status, text) = crate::run(again.command(&[]).env("FAULTY", "1"));
    assert!(status != Some(0) && text.contains("covered 1 case"), "{text}");
    again.text(&[], 0);

    for source in others.iter().filter(|source| !source.contains("gtest")) {
        Program::of_text("other.cpp", source, &[&engine(), "-fno-rtti"]).text(&[], 0);
    }
}

#[test]
#[ignore = "needs GoogleTest"]
fn in_google_test() {
    for page in [CPP, include_str!("../../README.md")] {
        let source = blocks(page, "cpp").into_iter().find(|it| it.contains("gtest")).unwrap();
        let flags = [&engine(), "-lgtest", "-lgtest_main", "-pthread"];
        let text = Program::of_text("test.cpp", source, &flags).text(&[], 0);
        assert!(text.contains("[  PASSED  ] 1 test"), "{text}");
    }
}
