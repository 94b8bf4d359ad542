//! The solvers against exact rational arithmetic and closed forms.

mod enumeration;
mod oracle;
mod small;
