//! Frameworks, offers, tasks and policy rollouts as a state machine.
