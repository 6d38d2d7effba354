//! What the page after an item starts from.

use super::events::Event;
use crate::handlers::{
    account_payments::OwnPayment,
    buyers::BuyerView,
    clocks::ClockView,
    holds::HoldView,
    money::BalanceView,
    payments::PaymentView,
    receivables::Receivable,
    tasks::ListedTask,
    transfers::statement::Line,
    trial_balance::Prepaid,
    views::{job::JobView, key::KeyView},
    watches::{deliveries::DeliveryView, lag::LagView},
};

pub trait Listed {
    fn cursor(&self) -> String;
}

macro_rules! listed_by {
    ($($item:ty: $($field:ident).+,)*) => {$(
        impl Listed for $item {
            fn cursor(&self) -> String {
                self.$($field).+.to_string()
            }
        }
    )*};
}

listed_by! {
    BalanceView: account,
    BuyerView: id,
    ClockView: id,
    DeliveryView: id,
    Event<super::events::Whole>: id,
    HoldView: job,
    JobView: id,
    KeyView: id,
    LagView: watch.id,
    Line: id,
    OwnPayment: id,
    PaymentView: id,
    Prepaid: buyer,
    Receivable: buyer,
    ListedTask: task.id,
}
