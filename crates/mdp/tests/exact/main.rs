//! The solvers against exact rational arithmetic and closed forms.

mod chains;
mod enumeration;
mod extremes;
mod large;
mod long_run;
mod oracle;
mod scales;
mod small;
mod work;
