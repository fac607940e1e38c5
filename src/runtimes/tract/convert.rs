//! Between tract's tensors and facts, and the host's.

use tract_onnx::prelude::{
    DatumType, InferenceModel, OutletId, SymbolValues, TDim, Tensor, tract_ndarray,
};
use tract_onnx::tract_core::ops::unimpl::UnimplementedOp;
use tract_onnx::tract_hir::infer::Factoid;

use crate::models::{Dim, Element, HostTensor, Result, TensorInfo};

const ELEMENTS: [(Element, DatumType); 13] = [
    (Element::Bool, DatumType::Bool),
    (Element::U8, DatumType::U8),
    (Element::U16, DatumType::U16),
    (Element::U32, DatumType::U32),
    (Element::U64, DatumType::U64),
    (Element::I8, DatumType::I8),
    (Element::I16, DatumType::I16),
    (Element::I32, DatumType::I32),
    (Element::I64, DatumType::I64),
    (Element::F16, DatumType::F16),
    (Element::F32, DatumType::F32),
    (Element::F64, DatumType::F64),
    (Element::String, DatumType::String),
];

/// Shapes, blobs and quantised numbers occur only inside a model and in its outputs.
fn element(datum: DatumType) -> Result<Element> {
    let plain = match datum {
        DatumType::TDim => DatumType::I64,
        DatumType::Blob => DatumType::String,
        other => other.unquantized(),
    };
    let found = ELEMENTS.iter().find(|(_, known)| *known == plain);
    Ok(found.ok_or_else(|| format!("the element type {datum:?} is not supported"))?.0)
}

/// tract loads such a model, and later fails with a message about shapes.
pub(super) fn refuse_unknown_operators(model: &InferenceModel) -> Result<()> {
    let Some(node) = model.nodes().iter().find(|node| node.op_is::<UnimplementedOp>()) else {
        return Ok(());
    };
    let name = node.op.name();
    let name = name
        .strip_prefix("Unimplemented(")
        .and_then(|name| name.strip_suffix(')'))
        .unwrap_or(&name);
    Err(format!("tract does not implement the operator {name}, in node {:?}", node.name).into())
}

pub(super) fn info(model: &InferenceModel, outlet: OutletId) -> Result<TensorInfo> {
    let name = model.outlet_label(outlet).unwrap_or(&model.node(outlet.node).name);
    let fact = model.outlet_fact(outlet)?;
    let datum =
        fact.datum_type.concretize().ok_or_else(|| format!("`{name}` has no element type"))?;
    let shape = fact.shape.dims().map(|dim| match dim.concretize() {
        Some(dim) => linear(&dim).unwrap_or_else(|| Dim::Free(dim.to_string())),
        None => Dim::Unknown,
    });
    Ok(TensorInfo::new(name, element(datum)?, shape.collect()))
}

/// Reads off an expression's constant and factors by evaluating it.
fn linear(dim: &TDim) -> Option<Dim> {
    let mut symbols: Vec<_> = dim.symbols().into_iter().collect();
    symbols.sort_by_key(ToString::to_string);
    let with_one_at = |raised: Option<usize>| {
        let mut values = SymbolValues::default();
        for (index, symbol) in symbols.iter().enumerate() {
            values.set(symbol, i64::from(Some(index) == raised));
        }
        dim.eval(&values).to_i64().ok()
    };
    let constant = with_one_at(None)?;
    let factor = |(index, symbol): (usize, _)| {
        Some((format!("{symbol}"), with_one_at(Some(index))? - constant))
    };
    let terms: Vec<(String, i64)> =
        symbols.iter().enumerate().map(factor).collect::<Option<_>>()?;
    match &terms[..] {
        [] => usize::try_from(constant).ok().map(Dim::Fixed),
        [(name, 1)] if constant == 0 => Some(Dim::Free(name.clone())),
        _ => terms.iter().all(|(_, times)| *times != 0).then_some(Dim::Sum(constant, terms)),
    }
}

pub(super) fn from_host(host: &HostTensor) -> Result<Tensor> {
    if host.element() == Element::String {
        return Ok(
            tract_ndarray::ArrayD::from_shape_vec(host.shape(), host.strings().to_vec())?.into()
        );
    }
    let datum = ELEMENTS
        .iter()
        .find(|(known, _)| *known == host.element())
        .ok_or("unknown element type")?
        .1;
    let mut tensor = Tensor::zero_dt(datum, host.shape())?;
    fill(&mut tensor, host)?;
    Ok(tensor)
}

pub(super) fn fill(tensor: &mut Tensor, host: &HostTensor) -> Result<()> {
    if tensor.shape() != host.shape() || element(tensor.datum_type())? != host.element() {
        return Err("the tensors differ in type or shape".into());
    }
    match host.element() {
        _ if tensor.len() == 0 => {}
        Element::String => tensor
            .try_as_plain_ram_mut()?
            .as_slice_mut::<String>()?
            .clone_from_slice(host.strings()),
        Element::Bool if host.bytes().iter().any(|byte| *byte > 1) => {
            return Err("a boolean is neither 0 nor 1".into());
        }
        _ => tensor.as_bytes_mut().copy_from_slice(host.bytes()),
    }
    Ok(())
}

pub(super) fn to_host(tensor: &Tensor) -> Result<HostTensor> {
    let (shape, view) = (tensor.shape(), tensor.try_as_plain_ram()?);
    match tensor.datum_type() {
        DatumType::TDim => to_host(&*tensor.cast_to::<i64>()?),
        DatumType::String => HostTensor::from_strings(shape, view.as_slice::<String>()?.to_vec()),
        DatumType::Blob => {
            let blobs = view.as_slice::<tract_onnx::prelude::Blob>()?.iter();
            HostTensor::from_strings(
                shape,
                blobs.map(|blob| String::from_utf8_lossy(blob).into()).collect(),
            )
        }
        datum => HostTensor::from_bytes(element(datum)?, shape, view.as_bytes().to_vec()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::fill::Fill;

    #[test]
    fn every_element_type_goes_there_and_back() {
        for (element, datum) in ELEMENTS {
            for shape in [&[][..], &[0, 2], &[2, 3]] {
                let host = Fill::Constant(1).tensor(element, shape, 0).unwrap();
                let tensor = from_host(&host).unwrap();
                assert_eq!((tensor.datum_type(), tensor.shape()), (datum, shape));
                assert_eq!(to_host(&tensor).unwrap(), host);
                if shape.is_empty() {
                    assert_eq!(tensor.cast_to_scalar::<f32>().unwrap(), 1.0, "{element:?}");
                }
            }
        }
    }

    #[test]
    fn sums_of_dimensions_are_read() {
        let symbols = tract_onnx::prelude::SymbolScope::default();
        let read = |text: &str| linear(&symbols.parse_tdim(text).unwrap());
        assert_eq!(read("16"), Some(Dim::Fixed(16)));
        assert_eq!(read("n"), Some(Dim::Free("n".into())));
        assert_eq!(
            read("past+2*n+1"),
            Some(Dim::Sum(1, vec![("n".into(), 2), ("past".into(), 1)]))
        );
        assert_eq!(read("a*b"), None);
    }
}
