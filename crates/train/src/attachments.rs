//! What a run takes in beside its environment: a policy to start from, and a held-out environment.

use std::path::Path;
use std::sync::Arc;

use toml::{Table, Value};
use valiter_env::Spec;
use valiter_learn::Learner;

use super::playing::check_fit;
use super::problem::kwargs_in;
use super::{Agent, Host, Problem};
use crate::source::ModelOptions;
use crate::{Error, Result};

/// What the setting `init` says of a policy that was an object in a program.
pub(super) const AGENT: &str = "<agent>";

/// The settings `init` and `eval_env` as objects, which come before any names.
#[derive(Clone, Default)]
pub struct Attachments {
    /// The contents of the policy file to start from.
    pub init: Option<Arc<[u8]>>,
    /// The environment to evaluate on.
    pub eval_env: Option<Problem>,
}

fn word<'a>(given: &'a Table, name: &str) -> Option<&'a str> {
    given.get(name).and_then(Value::as_str).filter(|word| !word.is_empty())
}

impl Attachments {
    /// Opens what the `given` settings of a run on `problem` name, and names there what is open.
    pub(crate) fn complete(
        mut self,
        problem: &Problem,
        given: &mut Table,
        host: &Host,
    ) -> Result<Self> {
        match (&self.init, word(given, "init")) {
            (None, Some(AGENT)) => {
                return Err(Error::Input("init was an agent in a program; give it again".into()));
            }
            (None, Some(path)) => {
                self.init = Some(Agent::load(path)?.to_bytes()?.into());
                let whole = Path::new(path).canonicalize().unwrap_or(path.into());
                given.insert("init".into(), whole.display().to_string().into());
            }
            (Some(_), None) => _ = given.insert("init".into(), AGENT.into()),
            _ => {}
        }
        let (kwargs, is_object) = (kwargs_in(given, "eval_env_kwargs")?, self.eval_env.is_some());
        let held_out = match (self.eval_env.take(), word(given, "eval_env")) {
            (Some(object), _) => object.with_kwargs(&kwargs),
            (None, Some(name)) if name.starts_with('<') => Err(Error::Input(format!(
                "{name} was an object in a program; give it again, as eval_env= in Python or with \
                 --eval-env gym:MODULE:FUNCTION"
            ))),
            (None, Some(name)) => {
                Problem::named_with(name, &ModelOptions::default(), &kwargs, host)
            }
            (None, None) if kwargs.is_empty() => return Ok(self),
            (None, None) => {
                problem.with_kwargs_in(&problem.kwargs().into_iter().chain(kwargs).collect(), host)
            }
        };
        let held_out = held_out.map_err(|error| error.within("eval_env"))?;
        if is_object || word(given, "eval_env").is_some() {
            let name =
                held_out.source().map_or_else(|| format!("<{}>", held_out.name()), |it| it.0);
            given.insert("eval_env".into(), name.into());
        }
        Ok(Self { eval_env: Some(held_out), ..self })
    }

    /// The policy to start from.
    pub(super) fn agent(&self) -> Result<Option<Agent>> {
        self.init.as_deref().map(Agent::from_bytes).transpose()
    }
}

/// The settings under which a learner has the inputs and the networks of `agent`.
pub(super) fn settings_of(agent: &mut Agent) -> Result<Table> {
    let mut settings = valiter_learn::settings_of(&agent.policy().store())?;
    settings.insert("frame_stack".into(), (agent.spec().frames() as i64).into());
    // Random actions would throw away much of what the policy knows.
    settings.insert("exploration_initial_eps".into(), 0.2.into());
    Ok(settings)
}

/// Lets a new `learner` on the environment `spec` go on from `agent`.
pub(super) fn start_from(mut agent: Agent, spec: &Spec, learner: &mut dyn Learner) -> Result<()> {
    let (theirs, names) = (agent.spec().clone(), ["the policy", &spec.name]);
    let refuse = |cause: String| Err(Error::Input(cause));
    if let Some(difference) = theirs.frame().difference(spec.frame(), names) {
        return refuse(format!("the observations differ: {difference}"));
    }
    if let Some(difference) = theirs.actions.difference(&spec.actions, names) {
        return refuse(format!("the actions differ: {difference}"));
    }
    if theirs.frames() != spec.frames() {
        let (theirs, ours) = (theirs.frames(), spec.frames());
        return refuse(format!("the policy has a frame_stack of {theirs}, and this run of {ours}"));
    }
    check_fit(&Spec { masked: false, ..theirs.clone() }, spec)?;
    Ok(learner.start_from(&agent.policy().store(), &theirs.actions)?)
}
