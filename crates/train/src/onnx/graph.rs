//! The few messages of onnx.proto that a policy needs, and a way to chain operators.

use prost::Message;
use valiter_env::Dtype;

const IR_VERSION: i64 = 8;
const OPERATOR_SET: i64 = 17;

/// The type of a tensor's entries.
#[derive(Clone, Copy)]
pub enum Kind {
    Float = 1,
    Uint8 = 2,
    Int8 = 3,
    Uint16 = 4,
    Int16 = 5,
    Int32 = 6,
    Int64 = 7,
    Bool = 9,
    Float16 = 10,
    Double = 11,
    Uint32 = 12,
    Uint64 = 13,
}

impl From<Dtype> for Kind {
    fn from(dtype: Dtype) -> Self {
        match dtype {
            Dtype::Float16 => Self::Float16,
            Dtype::Float32 => Self::Float,
            Dtype::Float64 => Self::Double,
            Dtype::Int8 => Self::Int8,
            Dtype::Int16 => Self::Int16,
            Dtype::Int32 => Self::Int32,
            Dtype::Int64 => Self::Int64,
            Dtype::Uint8 => Self::Uint8,
            Dtype::Uint16 => Self::Uint16,
            Dtype::Uint32 => Self::Uint32,
            Dtype::Uint64 => Self::Uint64,
        }
    }
}

#[derive(Message)]
struct Model {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(string, tag = "2")]
    producer: String,
    #[prost(message, tag = "7")]
    graph: Option<Graph>,
    #[prost(message, tag = "8")]
    operator_set: Option<OperatorSet>,
    #[prost(message, repeated, tag = "14")]
    metadata: Vec<Property>,
}

#[derive(Message)]
struct Property {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct OperatorSet {
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "5")]
    constants: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<Port>,
    #[prost(message, repeated, tag = "12")]
    outputs: Vec<Port>,
}

#[derive(Message)]
struct Node {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, tag = "2")]
    output: String,
    #[prost(string, tag = "4")]
    operator: String,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, optional, tag = "3")]
    integer: Option<i64>,
    #[prost(int64, repeated, tag = "8")]
    integers: Vec<i64>,
    /// 2 stands for an integer, and 7 for a list of them.
    #[prost(int32, tag = "20")]
    kind: i32,
}

#[derive(Message)]
struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    kind: i32,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "vec", tag = "9")]
    bytes: Vec<u8>,
}

#[derive(Message)]
struct Port {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, tag = "2")]
    form: Option<Form>,
}

#[derive(Message)]
struct Form {
    #[prost(message, tag = "1")]
    tensor: Option<TensorForm>,
}

#[derive(Message)]
struct TensorForm {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(message, tag = "2")]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    sides: Vec<Side>,
}

#[derive(Message)]
struct Side {
    #[prost(int64, optional, tag = "1")]
    length: Option<i64>,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
}

/// A batch of arrays of this `shape`.
fn port(name: &str, kind: Kind, shape: &[usize]) -> Port {
    let batch = Side { length: None, name: Some("batch".into()) };
    let rest = shape.iter().map(|&side| Side { length: Some(side as i64), name: None });
    let shape = Some(Shape { sides: [batch].into_iter().chain(rest).collect() });
    Port {
        name: name.into(),
        form: Some(Form { tensor: Some(TensorForm { kind: kind as i32, shape }) }),
    }
}

/// Each method returns the name of the value that it adds.
impl Graph {
    pub fn input(&mut self, name: &str, kind: Kind, shape: &[usize]) -> String {
        self.inputs.push(port(name, kind, shape));
        name.into()
    }

    pub fn constant(&mut self, kind: Kind, shape: &[usize], bytes: &[u8]) -> String {
        let (name, shape) =
            (format!("c{}", self.constants.len()), shape.iter().map(|&side| side as i64).collect());
        self.constants.push(Tensor {
            shape,
            kind: kind as i32,
            name: name.clone(),
            bytes: bytes.into(),
        });
        name
    }

    pub fn floats(&mut self, values: &[f32]) -> String {
        self.constant(Kind::Float, &[values.len()], bytemuck::cast_slice(values))
    }

    pub fn integers(&mut self, values: &[i64]) -> String {
        self.constant(Kind::Int64, &[values.len()], bytemuck::cast_slice(values))
    }

    pub fn apply(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, i64)]) -> String {
        let attribute = |&(name, value): &(&str, i64)| Attribute {
            name: name.into(),
            integer: Some(value),
            integers: Vec::new(),
            kind: 2,
        };
        self.node(operator, inputs, attributes.iter().map(attribute).collect())
    }

    pub fn apply_with_list(
        &mut self,
        operator: &str,
        inputs: &[&str],
        (name, list): (&str, &[i64]),
    ) -> String {
        let list = Attribute { name: name.into(), integer: None, integers: list.into(), kind: 7 };
        self.node(operator, inputs, vec![list])
    }

    fn node(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let output = format!("v{}", self.nodes.len());
        let inputs = inputs.iter().map(|&input| input.into()).collect();
        self.nodes.push(Node {
            inputs,
            output: output.clone(),
            operator: operator.into(),
            attributes,
        });
        output
    }

    /// `operator` on each row of `rows` and a constant row.
    pub fn by_row(
        &mut self,
        operator: &str,
        rows: &str,
        row: impl IntoIterator<Item = f32>,
    ) -> String {
        let row = self.floats(&Vec::from_iter(row));
        self.apply(operator, &[rows, &row], &[])
    }

    pub fn cast(&mut self, value: &str, kind: Kind) -> String {
        self.apply("Cast", &[value], &[("to", kind as i64)])
    }

    /// Keeps the batch, and gives each member this `shape`.
    pub fn reshape(&mut self, value: &str, shape: &[usize]) -> String {
        let sides = self.integers(&Vec::from_iter(
            [0].into_iter().chain(shape.iter().map(|&side| side as i64)),
        ));
        self.apply("Reshape", &[value, &sides], &[])
    }

    pub fn columns(&mut self, rows: &str, columns: impl IntoIterator<Item = usize>) -> String {
        let columns =
            self.integers(&Vec::from_iter(columns.into_iter().map(|column| column as i64)));
        self.apply("Gather", &[rows, &columns], &[("axis", 1)])
    }

    /// The `rows` of several values side by side.
    pub fn join(&mut self, rows: &[String]) -> String {
        self.apply("Concat", &Vec::from_iter(rows.iter().map(String::as_str)), &[("axis", 1)])
    }

    /// Makes `value` an output, as a batch of this type and shape.
    pub fn output(&mut self, name: &str, value: &str, kind: Kind, shape: &[usize]) {
        let value = self.cast(value, kind);
        self.reshape(&value, shape);
        self.nodes.last_mut().expect("one was just added").output = name.into();
        self.outputs.push(port(name, kind, shape));
    }

    /// The model's file, with `metadata` as keys and their texts.
    pub fn finish(mut self, metadata: impl IntoIterator<Item = (String, String)>) -> Vec<u8> {
        self.name = "policy".into();
        let operator_set = Some(OperatorSet { version: OPERATOR_SET });
        Model {
            ir_version: IR_VERSION,
            producer: "valiter".into(),
            graph: Some(self),
            operator_set,
            metadata: metadata.into_iter().map(|(key, value)| Property { key, value }).collect(),
        }
        .encode_to_vec()
    }
}
