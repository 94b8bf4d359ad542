//! How a field of the options also becomes a flag of the shell and a keyword in Python.

use crate::{Criterion, Method, Policy, Reach};

/// One option.
pub struct Declaration<'a> {
    pub name: &'static str,
    /// The field's documentation. Its first paragraph is the flag's help.
    pub lines: &'static [&'static str],
    /// Which commands have it as a flag, and what their help calls its value.
    pub scope: Scope,
    pub value_name: &'static str,
    pub field: Place<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Those that ask anything of a model.
    Asking,
    /// Those that choose a policy.
    Choosing,
    /// `solve` and `evaluate`; and the same, under the heading for logs.
    Answering,
    Logs,
    NoCommand,
}

macro_rules! fields {
    ($($variant:ident($type:ty)),*) => {
        /// Where its value goes.
        pub enum Place<'a> {
            $($variant(&'a mut $type)),*
        }

        $(impl<'a> From<&'a mut $type> for Place<'a> {
            fn from(field: &'a mut $type) -> Self {
                Self::$variant(field)
            }
        })*
    };
}

fields! {
    Switch(bool), Choice(Option<bool>), Number(Option<f64>), Count(Option<usize>), Whole(Option<u64>),
    Criterion(Option<Criterion>), Method(Method), ByMeasure(Vec<(String, f64)>), Reach(Option<Reach>),
    ByState(Option<Vec<f64>>), Policy(Option<Policy>)
}

/// A struct of options, then of any other fields, and a method that lists the options.
macro_rules! declare {
    ($(#[$own:meta])* struct $name:ident {
        $($(#[doc = $line:literal])+ $field:ident: $type:ty => $scope:ident $($value:literal)?,)*
    } $($rest:tt)*) => {
        $(#[$own])*
        pub struct $name {
            $($(#[doc = $line])+ pub $field: $type,)*
            $($rest)*
        }

        impl $name {
            #[doc(hidden)]
            pub fn declared(&mut self) -> Vec<$crate::declaration::Declaration<'_>> {
                vec![$($crate::declaration::Declaration {
                    name: stringify!($field),
                    lines: &[$($line),+],
                    scope: $crate::declaration::Scope::$scope,
                    value_name: concat!($($value)?),
                    field: (&mut self.$field).into(),
                }),*]
            }
        }
    };
}
pub(crate) use declare;
