use schemars::JsonSchema;
use serde::Serialize;

macro_rules! codes {
    ($($variant:ident $name:literal,)+) => {
        /// Why a request was refused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
        pub enum Code {
            $(#[serde(rename = $name)] $variant,)+
        }

        impl Code {
            /// Indexed by the code as a number.
            pub const NAMES: &[&str] = &[$($name),+];
        }
    };
}

codes! {
    InvalidRequest "invalid_request",
    Unauthenticated "unauthenticated",
    NotFound "not_found",
    TooLarge "too_large",
    SoldOut "sold_out",
    NotEnoughStock "not_enough_stock",
    LimitReached "limit_reached",
    NotStarted "not_started",
    Ended "ended",
    Paused "paused",
    WrongStatus "wrong_status",
    KeyReused "key_reused",
    RateLimited "rate_limited",
    Unavailable "unavailable",
    OutcomeUnknown "outcome_unknown",
}
