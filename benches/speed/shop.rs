//! A load like real use: one of 50 tools takes nested arguments, and gives 4 kB of structured data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::peers::Load;

pub const ABOUT: &str = "Finds the orders of a customer that match the filters, newest first.";

pub fn tool_names() -> impl Iterator<Item = String> {
    (0..50).map(|n| format!("search_orders_{n}"))
}

pub fn load() -> Load {
    let arguments = json!({
        "customer": { "email": "buyer@example.com", "country": "DE" },
        "filters": [
            { "field": "status", "any_of": ["paid", "shipped"] },
            { "field": "channel", "any_of": ["web"] },
        ],
        "limit": 12,
    });
    Load { tool: "search_orders_25", arguments, expected: ("structuredContent".into(), 8000) }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    customer: Customer,
    #[schemars(length(max = 8))]
    filters: Vec<Filter>,
    #[schemars(range(min = 1, max = 100))]
    limit: u32,
}

#[derive(Clone, Deserialize, Serialize, JsonSchema)]
struct Customer {
    email: String,
    #[schemars(pattern("^[A-Z]{2}$"))]
    country: String,
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    field: Field,
    #[schemars(length(min = 1))]
    any_of: Vec<String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Field {
    Status,
    Channel,
}

#[derive(Serialize, JsonSchema)]
pub struct Page {
    orders: Vec<Order>,
    total: u32,
}

#[derive(Serialize, JsonSchema)]
struct Order {
    id: u32,
    status: Option<String>,
    placed: String,
    url: String,
    customer: Customer,
    items: Vec<Item>,
}

#[derive(Serialize, JsonSchema)]
struct Item {
    sku: String,
    title: String,
    quantity: u32,
    price: f64,
}

pub fn search(Search { customer, filters, limit }: Search) -> Page {
    let status = filters.iter().find(|filter| filter.field == Field::Status);
    let item = |n: u32| Item {
        sku: format!("A-{n:05}"),
        title: "Desk lamp, brushed steel".into(),
        quantity: 1 + n % 3,
        price: 19.5 + f64::from(n),
    };
    let order = |n: u32| Order {
        id: 40_000 + n,
        status: status.and_then(|filter| filter.any_of.first().cloned()),
        placed: format!("2026-11-{:02}T09:30:00Z", 1 + n % 28),
        url: format!("https://shop.example.com/orders/{}", 40_000 + n),
        customer: customer.clone(),
        items: vec![item(2 * n), item(2 * n + 1)],
    };
    Page { orders: (0..limit).map(order).collect(), total: limit }
}
