//! MySQL values in their `jsonb` form.
