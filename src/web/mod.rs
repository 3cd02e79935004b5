//! The dashboard, metrics and health checks.
