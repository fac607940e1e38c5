//! Small ONNX and NumPy files, written byte by byte.

fn varint(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value > 127 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn number(tag: usize, value: usize) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

pub fn field(tag: usize, body: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(body.as_ref().len()), body.as_ref()].concat()
}

pub const FLOAT: usize = 1;
pub const INT64: usize = 7;

/// An input of a graph. An axis is a number or a name.
pub fn input(name: &str, element: usize, axes: &[&str]) -> Vec<u8> {
    let axis =
        |axis: &&str| field(1, axis.parse().map_or_else(|_| field(2, axis), |n| number(1, n)));
    let shape: Vec<u8> = axes.iter().flat_map(axis).collect();
    let of = field(1, [number(1, element), field(2, shape)].concat());
    field(11, [field(1, name), field(2, of)].concat())
}

/// A node of a graph, whose one output is `y`.
pub fn node(operator: &str, inputs: &[&str]) -> Vec<u8> {
    let inputs: Vec<u8> = inputs.iter().flat_map(|name| field(1, name)).collect();
    field(1, [inputs, field(2, "y"), field(4, operator)].concat())
}

pub fn cast_to_float(input: &str) -> Vec<u8> {
    let to = field(5, [field(1, "to"), number(3, FLOAT), number(20, 2)].concat());
    field(1, [field(1, input), field(2, "y"), field(4, "Cast"), to].concat())
}

/// A model whose output is a tensor of floats.
pub fn graph(parts: &[Vec<u8>]) -> Vec<u8> {
    model(parts, field(2, field(1, number(1, FLOAT))))
}

fn model(parts: &[Vec<u8>], output_type: Vec<u8>) -> Vec<u8> {
    let output = field(12, [field(1, "y"), output_type].concat());
    let graph = [parts.concat(), field(2, "graph"), output].concat();
    let machine_learning = field(8, [field(1, "ai.onnx.ml"), number(2, 1)].concat());
    let metadata = field(14, [field(1, "author"), field(2, "leakproof")].concat());
    [number(1, 8), field(7, graph), field(8, number(2, 13)), machine_learning, metadata].concat()
}

/// `y` is `x` in the shape that the input `to` holds, so made-up ones and zeros do not fit it.
pub fn reshape() -> Vec<u8> {
    graph(&[node("Reshape", &["x", "to"]), input("x", FLOAT, &["6"]), input("to", INT64, &["2"])])
}

/// The fields of a tensor whose 8 bytes are at `offset` in a file, but not the one that says so.
pub fn stored_in(file: &str, offset: &str) -> Vec<u8> {
    let entry = |key, value| field(13, [field(1, key), field(2, value)].concat());
    [entry("location", file), entry("offset", offset), entry("length", "8")].concat()
}

/// A tensor's field `data_location`, set to `EXTERNAL`.
pub const IS_EXTERNAL: [u8; 2] = [14 << 3, 1];

pub fn with_weights_in(file: &str) -> Vec<u8> {
    with_weights(&[&stored_in(file, "0")[..], &IS_EXTERNAL].concat())
}

/// It adds two floats, which these fields give.
pub fn with_weights(data: &[u8]) -> Vec<u8> {
    let weight = field(5, [&number(1, 2), &number(2, FLOAT), &field(8, "w"), data].concat());
    graph(&[node("Add", &["x", "w"]), weight, input("x", FLOAT, &["n", "2"])])
}

/// Its output is a sequence of maps.
pub fn zip_map() -> Vec<u8> {
    let labels = field(
        5,
        [field(1, "classlabels_strings"), field(9, "a"), field(9, "b"), number(20, 8)].concat(),
    );
    let node = [field(1, "x"), field(2, "y"), field(4, "ZipMap"), labels, field(7, "ai.onnx.ml")];
    model(&[field(1, node.concat()), input("x", FLOAT, &["n", "2"])], Vec::new())
}

/// A `TensorProto` of one axis.
pub fn tensor(element: usize, len: usize, bytes: &[u8]) -> Vec<u8> {
    [number(1, len), number(2, element), field(9, bytes)].concat()
}

pub fn npy(description: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{description}', 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()
}

/// An archive of arrays, by name.
pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, npy) in arrays {
        archive
            .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
            .unwrap();
        std::io::Write::write_all(&mut archive, npy).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
