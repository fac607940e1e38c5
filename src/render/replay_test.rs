//! The test that replays a finding, in the language of its operations.

use super::words::indented;
use crate::report::{Finding, Language};

pub(super) fn replay_test(language: Language, Finding { trace, kind, .. }: &Finding) -> String {
    let mut hashes = String::from("#");
    while trace.contains(&format!("\"{hashes}")) {
        hashes.push('#');
    }
    let (signature, test) = match language {
        Language::Rust => (
            "fn declare(api: &mut leakproof::Api)",
            format!(
                "#[test]\nfn replays_the_{kind}() {{\n    let trace = r{hashes}\"\n{}    \"{hashes};\n    \
                 leakproof::Check::new().replay(trace).run(declare).assert_clean();\n}}",
                indented(trace, 8),
            ),
        ),
        // No name has a quote in it, and every value is a number.
        Language::Cpp => (
            "void declare(leakproof::Api& api)",
            format!(
                "leakproof::Api api;\ndeclare(api);\napi.replay(R\"(\n{})\").check().assert_clean();",
                indented(trace, 4)
            ),
        ),
        Language::C => {
            // Two question marks could begin a trigraph.
            let escaped = trace.replace('\\', "\\\\").replace('?', "\\?");
            let lines = Vec::from_iter(escaped.lines().map(|line| format!("\n    \"{line}\\n\"")));
            let test = format!(
                "leakproof_api *api = leakproof_api_new();\ndeclare(api);\n\
                 leakproof_set_replay(api,{});\n\
                 leakproof_report *report = leakproof_api_check(api);\n\
                 puts(report->text);\nreturn report->outcome;",
                lines.concat()
            );
            ("void declare(leakproof_api *api)", test)
        }
    };
    format!("  to replay it, with the operations in `{signature}`:\n{}", indented(&test, 6))
}
