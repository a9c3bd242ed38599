//! Dominant resource fairness, exactly as Mesos 1.11 allocates.
