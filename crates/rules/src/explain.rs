//! Saying what is wrong with a step: which variable, where, under which draws, and why.

use valiter_mdp::Error;

use crate::outcomes::{Enumerator, Schedule, pairs};
use crate::program::Program;
use crate::{Domain, Id, Node, Op, Space, Value, Variable};

/// The error of a `state` in which a backup met something that is not a number.
pub fn state(program: &Program, state: usize) -> Error {
    let (schedule, actions) = (Schedule::new(program), program.rules.actions().len());
    let found = Enumerator::new(program, &schedule).visit(pairs(state..state + 1, actions), |_| {});
    found.err().unwrap_or_else(|| {
        Error::Input(format!(
            "the value of the state {} is too large for 64-bit numbers; scale the rewards down",
            program.rules.states().describe(state)
        ))
    })
}

/// The error of a pair that is known to be at fault.
pub fn pair(program: &Program, schedule: &Schedule, state: usize, action: usize) -> Error {
    let rules = &program.rules;
    let mut values = program.uniform.clone();
    let positions = [rules.states().positions(state), rules.actions().positions(action)].concat();
    for (variable, position) in program.variables().zip(positions) {
        values[variable.node] = variable.domain.number(position);
    }
    let mut enumerator = Enumerator::new(program, schedule);
    enumerator.keeps_draws = true;
    let has_outcomes = matches!(enumerator.run(&[(state, action)]), Ok(None));
    let row = has_outcomes.then(|| enumerator.first_fault(0..enumerator.frame.len)).flatten();
    for id in program.needed(program.destination().chain([program.reward]).chain(program.allowed)) {
        values[id] = match (program.nodes[id].0, row) {
            (op, Some(row)) if op.is_draw() => enumerator.frame.column(id)[row],
            (op, _) if op.is_draw() || op == Op::Variable => continue,
            _ => program.scalar(id, &values),
        };
    }
    step(program, &values, program.stage)
}

/// The error of a step whose nodes have these `values`. A draw that was not made is NaN.
pub fn step(program: &Program, values: &[f64], stage: usize) -> Error {
    let (mut place, (fault, advice)) = (place(program, values, stage), fault(program, values));
    // The draws that interpolate come after the user's own.
    let is_made = |&id: &Id| {
        program.nodes[id].0.is_draw()
            && id < program.rules.definition().nodes.len()
            && !values[id].is_nan()
    };
    let draws =
        program.needed(program.destination().chain([program.reward])).into_iter().filter(is_made);
    for (at, id) in draws.enumerate() {
        let lead = if at == 0 { ", on drawing" } else { " and" };
        place += &format!("{lead} {} from {}", values[id], source(program, program.nodes[id].0));
    }
    Error::Input(format!("{place}: {fault}; {advice}"))
}

/// The state and the action among the `values` of the nodes, in words.
pub fn place(program: &Program, values: &[f64], stage: usize) -> String {
    let rules = &program.rules;
    let mut place = format!("in the state {}", assignment(rules.states(), values));
    if rules.uses_stage() {
        place += &format!(" at stage {stage}");
    }
    if !rules.actions().0.is_empty() {
        place += &format!(", under the action {}", assignment(rules.actions(), values));
    }
    place
}

/// The variables of `space` among the `values` of the nodes, such as `stock=3 weather=dry`.
pub fn assignment(space: Space, values: &[f64]) -> String {
    let named = |Variable { name, domain, node }: &Variable| match domain {
        Domain::Labels(_) => format!("{name}={}", domain.value(values[*node] as usize)),
        Domain::Flags(_) => format!("{name}={}", Value::Flag(values[*node] != 0.0)),
        _ => format!("{name}={}", Value::Number(values[*node])),
    };
    space.0.iter().map(named).collect::<Vec<_>>().join(" ")
}

/// What is wrong with the `values` of the nodes, and what to do about it.
fn fault(program: &Program, values: &[f64]) -> (String, &'static str) {
    const FORBID: &str = "guard it with np.where, or forbid the action with 'allowed'";
    let definition = program.rules.definition();
    let reward = if definition.minimize { "the cost" } else { "the reward" };
    let unknown = |what: &str, id: Id| {
        (format!("{what} cannot be worked out, as {}", origin(program, values, id)), FORBID)
    };
    let is_nan = |id: &Id| values[*id].is_nan();
    if let Some(id) = program.allowed.filter(is_nan) {
        return (
            unknown("'allowed'", id).0,
            "guard it with np.where, or with & and a test that fails",
        );
    } else if is_nan(&definition.reward) {
        return unknown(reward, definition.reward);
    } else if values[program.reward] == f64::INFINITY {
        return (format!("{reward} is {}", values[definition.reward]), FORBID);
    } else if values[program.reward] == f64::NEG_INFINITY {
        let advice = "a simulation needs such an action to be forbidden with 'allowed'";
        return (format!("{reward} is {}", values[definition.reward]), advice);
    } else if let Some(id) = program.terminated.filter(is_nan) {
        return unknown("'terminated'", id);
    }
    let at = program.next.iter().position(is_nan).unwrap_or(0);
    let (variable, next) = (&definition.states[at], definition.next[at]);
    let what = format!("the next '{}'", variable.name);
    if is_nan(&next) {
        return unknown(&what, next);
    }
    let (low, high) = variable.domain.ends();
    let advice = match low < values[next] && values[next] < high {
        true => "round it, or declare the variable as a NumPy grid of floats, which interpolates",
        false => "keep it inside with np.clip, or forbid the action with 'allowed'",
    };
    (format!("{what} is {}, but it takes {}", values[next], variable.domain), advice)
}

/// Where the NaN of the node `id` began.
fn origin(program: &Program, values: &[f64], mut id: Id) -> String {
    loop {
        let Node(op, operands) = &program.nodes[id];
        let read = match (op, &operands[..]) {
            (Op::Where, &[test, yes, no]) => vec![test, if values[test] == 0.0 { no } else { yes }],
            _ => operands.clone(),
        };
        match read.into_iter().find(|&operand| values[operand].is_nan()) {
            Some(operand) => id = operand,
            None => {
                return cause(program, *op, operands.iter().map(|&it| values[it] + 0.0).collect());
            }
        }
    }
}

/// Why `op` makes NaN of `operands` that are numbers.
fn cause(program: &Program, op: Op, operands: Vec<f64>) -> String {
    let listed = operands.iter().map(f64::to_string).collect::<Vec<_>>().join(", ");
    let (table, name) = match op {
        Op::Lookup(table) | Op::Draw(table) => {
            (&program.rules.definition().tables[table], source(program, op))
        }
        Op::DrawAmong => return bad_chances(&format!("[{listed}]"), &operands),
        Op::FloorDivide | Op::Remainder if operands[1] != 0.0 => {
            return format!(
                "{} is too large to be divided exactly: the limit is 2^53",
                operands[0]
            );
        }
        _ => return format!("{}({listed}) is NaN", format!("{op:?}").to_lowercase()),
    };
    let mut place = 0;
    for (&index, &len) in operands.iter().zip(&table.shape) {
        if !(index.fract() == 0.0 && (0.0..len as f64).contains(&index)) {
            return format!("{name} has no index {index}: it takes 0 to {}", len - 1);
        }
        place = place * len + index as usize;
    }
    let entry = if operands.is_empty() { name } else { format!("{name} at [{listed}]") };
    match table.shape.get(operands.len()) {
        Some(&len) => bad_chances(&format!("in {entry}"), &table.values[place * len..][..len]),
        None => format!("{entry} is NaN"),
    }
}

fn bad_chances(which: &str, chances: &[f64]) -> String {
    match chances.iter().find(|chance| chance.is_nan() || **chance < -1e-15) {
        Some(chance) => format!("the chances {which} include {chance}"),
        None => {
            let sum = (chances.iter().sum::<f64>() * 1e10).round() / 1e10;
            format!("the chances {which} sum to {sum}, not 1")
        }
    }
}

/// The name of what `op` reads.
fn source(program: &Program, op: Op) -> String {
    let table = match op {
        Op::Lookup(table) | Op::Draw(table) => table,
        Op::DrawAmong => return "a list of chances".into(),
        _ => return format!("a standard {} distribution", format!("{op:?}").to_lowercase()),
    };
    let name = program.rules.definition().tables[table].name.as_ref();
    name.map_or("an array".into(), |name| format!("'{name}'"))
}
