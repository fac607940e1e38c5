use std::path::Path;

use super::{Answers, Filling, Part, Requests};
use crate::schema::Access;

const SESSIONS: &str = r#"@base = http://localhost:{{port}}
@session = {{base}}/sessions/{{open.response.body.$.id}}

# @name open
POST {{base}}/sessions

###
// @name=infer
POST {{session}}/infer HTTP/1.1
Content-Type: application/json

{"length": {{$randomInt 1 5000}}}

### Drop the cache
DELETE {{session}}/cache

###
# @name close
DELETE {{session}}

###
# @name stream
POST {{session}}/streams

###
delete {{session}}/streams/{{stream.response.headers.X-Id}}
"#;

fn parse(text: &str) -> Result<Requests, String> {
    Requests::parse(text, Path::new("tests"))
}

/// Each request as it would be sent, with 7 for every argument.
fn filled(requests: &Requests) -> Vec<String> {
    let filling = Filling { port: 80, arguments: &["7"; 4], answers: &Answers::new() };
    let text = |it: &super::Template| String::from_utf8(it.fill(&filling)).unwrap();
    let whole = |it: &super::Request| {
        let headers = it.headers.iter().map(|(name, value)| format!("{name}: {}|", text(value)));
        format!(
            "{} {}|{}{}",
            it.method,
            text(&it.target),
            String::from_iter(headers),
            text(&it.body)
        )
    };
    requests.all.iter().map(whole).collect()
}

#[test]
fn references_are_handles_and_the_plainest_delete_destroys_one() {
    let schema = parse(SESSIONS).unwrap().schema();
    assert_eq!(schema.validate(), Ok(()));
    assert_eq!(schema.kinds, ["open", "stream"]);
    let shape = |it: &crate::schema::Signature| {
        (it.name.clone(), it.handles().map(|it| (it.1, it.2)).collect::<Vec<_>>(), it.makes.clone())
    };
    assert_eq!(
        Vec::from_iter(schema.operations.iter().map(shape)),
        [
            ("open".into(), vec![], vec![0]),
            ("infer".into(), vec![(0, Access::Read)], vec![]),
            ("drop_the_cache".into(), vec![(0, Access::Read)], vec![]),
            ("close".into(), vec![(0, Access::Take)], vec![]),
            ("stream".into(), vec![(0, Access::Parent)], vec![1]),
            ("delete_streams".into(), vec![(1, Access::Take)], vec![]),
        ]
    );
    let (_, name, domain) = schema.operations[1].values().next().unwrap();
    assert_eq!((name, domain.simplest(), domain.ends()), ("length", "1", vec!["4999".into()]));
}

#[test]
fn every_way_to_end_a_line_gives_the_same_requests() {
    for end in ["\r\n", "\r"] {
        let saved = parse(&SESSIONS.replace('\n', end)).unwrap();
        assert_eq!(filled(&saved), filled(&parse(SESSIONS).unwrap()));
    }
}

#[test]
fn a_request_is_sent_as_an_editor_would_send_it() {
    let host = "host: 127.0.0.1:80|";
    for (text, sent) in [
        ("http://127.0.0.1:{{ port }}/a\n  ?b=1\n  &c=2", format!("GET /a?b=1&c=2|{host}")),
        ("@port = 8000\nGET /a\nHost: localhost:{{port}}", "GET /a|host: localhost:80|".into()),
        ("PUT /a\nContent-Length: 1\n\n\n{\n }\n\n# end\n>> out", format!("PUT /a|{host}{{\n }}")),
        ("@n = {{$randomInt}}\nPUT /{{n}}\n\n{{{n}}}", format!("PUT /7|{host}{{7}}")),
        ("GET /{{$guid}}", format!("GET /00000000-0000-4000-8000-000000000007|{host}")),
        (
            "POST /\nContent-Type: application/x-www-form-urlencoded\n\na=1\n  &b=2",
            format!("POST /|{host}content-type: application/x-www-form-urlencoded|a=1&b=2"),
        ),
    ] {
        assert_eq!(filled(&parse(text).unwrap()), [sent]);
    }
}

#[test]
fn a_body_may_come_from_files() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a b"), "{{port}}").unwrap();
    let text = "POST /\nContent-Type: multipart/form-data\n\n--x\n\n< a b\n<@ ./a b\n--x--";
    let sent = filled(&Requests::parse(text, folder.path()).unwrap());
    assert!(sent[0].ends_with("|--x\r\n\r\n{{port}}\r\n80\r\n--x--\r\n"), "{sent:?}");
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let doubling = (1..30).map(|n| format!("@v{n} = {{{{v{0}}}}}{{{{v{0}}}}}\n", n - 1));
    let huge = format!("@v0 = 0123456789\n{}GET /{{{{v29}}}}", String::from_iter(doubling));
    for (text, message) in [
        ("# nothing", "it holds no request"),
        ("\nGET http://example.com/a", "line 2: this request would go to example.com,"),
        ("GET https://example.com/a", "line 1: this request would go to https://example.com,"),
        ("GET http://localhost:8000/a", "would go to localhost:8000,"),
        ("GET http://localhost/{{port}}", "would go to localhost,"),
        ("GET http://localhost:1{{port}}", "would go to localhost:1,"),
        ("GET http://localhost:{{port}}@example.com/", "would go to {{port}}@example.com,"),
        ("GET http://localhost:{{port}}{{$randomInt}}", "would go to another port,"),
        ("GET /a\nHost: example.com", "line 2: this request would go to example.com,"),
        ("GET https://localhost:{{port}}/", "line 1: only plain `http`"),
        ("GET {{host}}/a", "line 1: `host` is not defined"),
        ("@a = {{a}}\nGET /{{a}}", "line 1: `a` is defined by itself"),
        ("POST /a\n{\"a\": 1}", "line 2: expected a header"),
        ("GET /a\n\nGET /b", "line 3: a new request needs a line with `###`"),
        ("WEBSOCKET ws://localhost", "line 1: expected a request"),
        ("GET /a\n\n> {% client.log(1) %}", "line 3: scripts are not run"),
        ("GET /{{$randomInt 5 5}}", "line 1: `$randomInt 5 5` needs two whole numbers"),
        ("GET /{{$dotenv A}}", "line 1: `$dotenv A` is not known"),
        ("GET /{{$env.LEAKPROOF_UNSET}}", "line 1: the environment variable LEAKPROOF_UNSET"),
        ("GET /{{a.response.body.$.id}}", "line 1: no request is named `a`"),
        ("# @name a\nGET /{{a.response.body.$..id}}", "line 2: a part of a response is"),
        ("# @name a\nGET /{{a.response.body.$.id}}", "line 2: `a` needs its own response"),
        ("# @name a\nGET /\n###\n# @name a\nGET /", "line 4: each `@name` needs"),
        ("# @name a\nGET /\n###\n# @destroys a\nGET /", "line 5: `@destroys` must name"),
        ("POST /\n\n< missing", "line 3: tests/missing cannot be read"),
        ("POST /\n\n< /dev/zero", "line 3: /dev/zero cannot be read: it is not a regular file"),
        (&huge, "the request is too large"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn a_field_is_taken_as_its_text() {
    let field = |path: &str| {
        let part = super::Reference::read(&["a".into()], "a", path).unwrap().part;
        let body = br#"{"id": "x", "all": [{"n": 5}]}"#;
        Part::of(&part, &Default::default(), body).map(|it| String::from_utf8(it).unwrap())
    };
    assert_eq!(field("body.$.id"), Ok("x".into()));
    assert_eq!(field("body.all[0]['n']"), Ok("5".into()));
    assert_eq!(field("body.$.all[1]"), Err("the response has no `all.1`".into()));
}
