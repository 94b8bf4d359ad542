//! Built-in environments, with the dynamics of their Gymnasium namesakes.
