//! The parameters of a built-in model, which arrive as text.

use valiter_mdp::{Result, did_you_mean};

use super::refuse;

/// One parameter of a built-in model.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// Its name.
    pub name: &'static str,
    /// Its default, as it would be typed; empty if it has none.
    pub default: &'static str,
    /// What it means.
    pub help: &'static str,
}

pub const fn parameter(name: &'static str, default: &'static str, help: &'static str) -> Parameter {
    Parameter { name, default, help }
}

/// The value of each parameter.
pub struct Values(Vec<(&'static str, String)>);

impl Values {
    pub fn new(
        known: Vec<Parameter>,
        given: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Result<Self> {
        let mut values: Vec<_> = known.iter().map(|own| (own.name, own.default.into())).collect();
        for (name, value) in given {
            let name = name.as_ref().trim().replace('-', "_");
            let Some(entry) = values.iter_mut().find(|entry| entry.0 == name) else {
                let names: Vec<_> = known.iter().map(|parameter| parameter.name).collect();
                let advice = match did_you_mean(&name, &names) {
                    _ if name == "gamma" => "; give the discount when you solve".into(),
                    _ if names.is_empty() => "; it has none".into(),
                    guess if guess.is_empty() => format!("; it has {}", names.join(", ")),
                    guess => guess,
                };
                return refuse(format!("there is no parameter '{name}'{advice}"));
            };
            entry.1 = value.as_ref().into();
        }
        Ok(Self(values))
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.iter().find(|entry| entry.0 == name).expect("the catalogue lists it").1.trim()
    }

    pub fn number(&self, name: &str) -> Result<f64> {
        self.checked(name, "a number", f64::is_finite)
    }

    pub fn chance(&self, name: &str) -> Result<f64> {
        self.checked(name, "between 0 and 1", |chance| (0.0..=1.0).contains(&chance))
    }

    /// A whole number from `least` up. It may be written as `1e6`.
    pub fn count(&self, name: &str, least: usize) -> Result<usize> {
        let allowed = |count: f64| count.fract() == 0.0 && count >= least as f64;
        let count = self.checked(name, &format!("a whole number from {least} up"), allowed)?;
        if count > f64::from(u32::MAX) {
            return refuse(format!("{name} is {count}, too large: the limit is {}", u32::MAX));
        }
        Ok(count as usize)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.text(name).to_lowercase().as_str() {
            "true" | "1" | "yes" => Ok(true),
            "false" | "0" | "no" => Ok(false),
            other => refuse(format!("{name} is '{other}'; it must be true or false")),
        }
    }

    pub fn checked(&self, name: &str, wanted: &str, allowed: impl Fn(f64) -> bool) -> Result<f64> {
        let text = self.text(name);
        let parse = |text: &str| text.replace('_', "").parse::<f64>().ok();
        let number = match text.split_once('/') {
            Some((above, below)) => parse(above).zip(parse(below)).map(|(a, b)| a / b),
            None => parse(text),
        };
        match number.filter(|&number| allowed(number)) {
            Some(number) => Ok(number),
            None => refuse(format!("{name} is '{text}'; it must be {wanted}")),
        }
    }
}
