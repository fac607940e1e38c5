//! llama.cpp. The ignored tests need a build that is supported, and `LLAMA_LIBRARY_PATH` must
//! lead to it.

use std::path::Path;

use leakproof::inference::{Element, HostTensor, LlamaCpp, Runtime};

use crate::bad_input::assert_refused;
use crate::{Folder, SHORTEST, model};

const LLAMA: &str = "llama.gguf --runtime llama.cpp";

/// The calls of a chat server, with one refusal of each kind among them.
const CHAT: &str = "model = load_bytes()
session = open(model)
repeat {
    read_metadata(model)
    apply_chat_template(model)
    parse_bad_grammar(model)
    parse_grammar(model)
    inputs = make_inputs(n_tokens: 20)
    tokenize(model, inputs)
    detokenize(model, inputs)
    decode_bad_token(session)
    outputs = run(session, inputs)
    sampler = new_sampler(model)
    generate(session, sampler)
    twin = clone_sampler(sampler)
    reset_sampler(sampler)
    state = save_state(session)
    shift_memory(session)
    generate(session, twin)
    restore_cut_off(session, state)
    restore_state(session, state)
    trim_memory(session)
    generate(session, sampler)
    clear_memory(session)
}";

fn with_model() -> Folder {
    let folder = Folder::new();
    folder.write("llama.gguf", model("llama.gguf"));
    folder
}

/// Builds a library from `source`. Each of `aborting` is a function that must never be called.
fn build_mock(folder: &Folder, name: &str, source: &str, aborting: &[&str]) {
    let functions = aborting.iter().map(|name| format!("void {name}(void) {{ abort(); }}\n"));
    folder.build(name, &format!("#include <stdlib.h>\n{source}{}", String::from_iter(functions)));
}

#[test]
fn another_library_or_build_is_refused_before_it_is_used() {
    const LATER_BUILD: &str = r#"
        struct params { int fields[100]; };
        struct params llama_model_default_params(void) { return (struct params){{0}}; }
        struct params llama_context_default_params(void) { return (struct params){{512, 2048}}; }
        const char *ggml_version(void) { return "7.0.0"; }
        const char *ggml_commit(void) { return "abc1234"; }
    "#;
    let declared = include_str!("../../src/runtimes/llama_cpp/ffi.rs").lines();
    let functions: Vec<&str> = declared
        .filter_map(|line| Some(line.trim().split_once('(')?.0))
        .filter(|name| name.starts_with("llama_") || name.starts_with("ggml_"))
        .filter(|name| !LATER_BUILD.contains(name))
        .collect();
    let folder = with_model();
    build_mock(&folder, "other.so", "", &["other"]);
    build_mock(&folder, "early.so", "", &["llama_backend_init"]);
    build_mock(&folder, "later.so", LATER_BUILD, &functions);
    let with = |library: &str| format!("check {LLAMA} --library ./{library}");
    assert_refused(
        &folder,
        &[
            (&with("missing.so"), "there is no llama.cpp library at"),
            (&with("other.so"), "other.so is not llama.cpp: it has no llama_backend_init"),
            (&with("early.so"), "unknown version has no llama_model_default_params; those of"),
            (
                &with("later.so"),
                "ggml 7.0.0 (abc1234) lays out its parameters in another way; those of llama-cpp-python 0.3.24 to 0.3.38 work, and so does build 9222",
            ),
        ],
    );
}

#[test]
fn a_wrong_option_is_named() {
    let with = |option: &str| format!("check {LLAMA} --option {option}");
    assert_refused(
        &with_model(),
        &[
            (&with("threads=2"), "llama.cpp has no option `threads`; it has n_ctx, n_batch, "),
            (&with("n_batch=0"), "`n_batch` is a number from 1 to 16777216, not `0`"),
            (&with("n_threads=many"), "`n_threads` is a number from 1 to 512, not `many`"),
            (&with("type_k=q9"), "`type_k` is one of f32, f16, q4_0, q8_0, not `q9`"),
        ],
    );
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_prompt_gives_the_same_logits_in_any_batches_and_after_wrong_inputs() {
    let ids = |ids: &[i32]| {
        let bytes = ids.iter().flat_map(|id| id.to_ne_bytes()).collect();
        HostTensor::from_bytes(Element::I32, &[ids.len()], bytes).unwrap()
    };
    let logits = |n_batch: &str| -> Vec<f32> {
        let runtime = LlamaCpp::new().with_option("n_batch", n_batch).unwrap();
        // The context keeps its model loaded.
        let mut context =
            runtime.open(&runtime.load(Path::new("models/llama.gguf")).unwrap()).unwrap();
        let mut run = |host| runtime.run(&mut context, &[&runtime.tensor(&host).unwrap()]);
        let prompt: Vec<i32> = (0..200).collect();
        let first = runtime.copy_to_host(&run(ids(&prompt)).unwrap()[0]).unwrap();
        for (wrong, cause) in [
            (ids(&[]), "one or more token ids"),
            (ids(&[1, 259]), "there is no token 259 in a vocabulary of 259"),
            (ids(&[-1]), "there is no token -1"),
            (ids(&[1; 513]), "held to 512 tokens by n_ctx"),
            (HostTensor::from_bytes(Element::U8, &[4], vec![0; 4]).unwrap(), "as i32"),
        ] {
            let error = run(wrong).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        assert_eq!(runtime.copy_to_host(&run(ids(&prompt)).unwrap()[0]).unwrap(), first);
        first.bytes().as_chunks().0.iter().map(|float| f32::from_ne_bytes(*float)).collect()
    };
    let (whole, split) = (logits("512"), logits("64"));
    assert_eq!((whole.len(), split.len()), (259, 259));
    assert!(whole.iter().zip(&split).all(|(a, b)| (a - b).abs() < 0.05), "{whole:?}\n{split:?}");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_chat_is_clean_and_only_its_wrong_calls_fail() {
    let folder = with_model();
    folder.write("chat.trace", CHAT);
    for options in ["", " --option use_mmap=false --option n_ubatch=8 --option n_threads=2"] {
        let replay = format!("replay chat.trace {LLAMA} --laps 64 --time 10m{options}");
        for operation in folder.results(&replay, 0)[0]["coverage"]["operations"].as_array().unwrap()
        {
            let name = operation["name"].as_str().unwrap();
            let is_wrong = name.contains("_bad_") || name.ends_with("_cut_off");
            let calls = operation["calls"].as_u64().unwrap();
            assert_eq!(calls > 0, CHAT.contains(&format!(" {name}(")), "{operation}");
            assert_eq!(operation["successes"], if is_wrong { 0 } else { calls }, "{operation}");
        }
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn generating_goes_on_past_a_full_context() {
    let folder = with_model();
    let setup = "model = load()\nsession = open(model)\nsampler = new_sampler(model)";
    folder.write("long.trace", format!("{setup}\nrepeat {{\ngenerate(session, sampler)\n}}"));
    let results = folder.results(&format!("replay long.trace {LLAMA} --time 10m"), 0);
    let operations = results[0]["coverage"]["operations"].as_array().unwrap();
    let generate = operations.iter().find(|it| it["name"] == "generate").unwrap();
    assert!(generate["longest_run"].as_u64().unwrap() > 512, "{generate}");
    assert_eq!(generate["calls"], generate["successes"]);
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_check_finds_nothing_in_a_whole_model() {
    let output = with_model().command(&format!("check {LLAMA} {SHORTEST} --json -")).output();
    let json: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let result = &json["results"][0];
    assert!(["clean", "findings"].contains(&result["outcome"].as_str().unwrap()), "{result:#}");
    // Which damaged files a search comes upon is a matter of chance.
    for found in result["findings"].as_array().unwrap() {
        assert!(found["trace"].as_str().unwrap().contains("load_damaged"), "{found:#}");
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn what_llama_cpp_refuses_comes_with_its_reason() {
    let (folder, whole) = (with_model(), model("llama.gguf"));
    folder.write("cut.gguf", &whole[..whole.len() - 100]);
    assert_refused(
        &folder,
        &[
            ("check cut.gguf --runtime llama.cpp", "data is not within the file bounds"),
            (&format!("check {LLAMA} --option type_k=q8_0"), "K cache type q8_0"),
            (&format!("check {LLAMA} --dim n_tokens=1..513"), "held to 512 tokens by n_ctx"),
        ],
    );
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_model_with_no_blocks_aborts_and_so_does_its_repro() {
    let (folder, key) = (with_model(), b"llama.block_count");
    let at = model("llama.gguf").windows(key.len()).position(|bytes| bytes == key).unwrap();
    // The key is followed by four bytes for its type, and then by its value.
    let trace = format!("repeat {{\nload_damaged(at: {}, byte: 0)\n}}", at + key.len() + 4);
    folder.write("damaged.trace", trace);
    let results = folder.results(&format!("replay damaged.trace {LLAMA} --repro out"), 1);
    let found = &results[0]["findings"][0];
    assert!(
        found["kind"] == "crash" && found["stack"].to_string().contains("load_hparams"),
        "{found:#}"
    );

    let (status, text) = crate::native::run_repro(&folder, found);
    assert!(status == Some(1) && text.contains("SIGABRT"), "{text}");
}
