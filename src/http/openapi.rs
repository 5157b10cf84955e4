//! An OpenAPI 3.1 document for each listener. Its schemas come from the types in `bodies`.

use hyper::StatusCode;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{
    Audience, admin, bodies,
    buyers::ORDERS_IN_PAGE,
    identity::MAX_BUYER_BYTES,
    purchase::IDEMPOTENCY_KEY,
    reply::{self, Reply},
};

pub fn reply(audience: Audience) -> Reply {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut document = Document { schemas: settings.for_serialize().into_generator(), paths: Map::new() };
    let (title, credential) = match audience {
        Audience::Buyers => {
            buyers(&mut document);
            (
                "flashgate: the buyers' API",
                "The gateway secret, with Buyer-Id; or the buyer's own JWT. A local trial needs neither.",
            )
        }
        Audience::Shop => {
            shop(&mut document);
            ("flashgate: the shop's API", "The admin token.")
        }
    };
    let document = json!({
        "openapi": "3.1.0",
        "info": {"title": title, "version": env!("CARGO_PKG_VERSION")},
        "security": [{"bearer": []}],
        "paths": document.paths,
        "components": {
            "schemas": document.schemas.take_definitions(true),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "description": credential}},
        },
    });
    reply::json(StatusCode::OK, &document)
}

fn buyers(document: &mut Document) {
    let text = |most: usize| json!({"type": "string", "minLength": 1, "maxLength": most});
    let buyer = optional("header", "Buyer-Id", "Who is buying. Required unless a JWT is sent.", text(MAX_BUYER_BYTES));
    let key = optional("header", "Idempotency-Key", "Makes retrying safe.", text(IDEMPOTENCY_KEY.most));
    let prefer = optional(
        "header",
        "Prefer",
        "`respond-async` accepts a ticket where the sale has a line.",
        json!({"type": "string"}),
    );
    let after = optional("query", "after", "The last id of the previous page.", json!({"type": "string"}));
    let order = document.content::<bodies::Order<'_>>();
    let ticket = document.content::<bodies::Ticket<'_>>();
    let orders = document.content::<bodies::Orders<'_>>();
    let sale = document.content::<bodies::Sale<'_>>();

    document.add("get", "", "get_sale", "The sale's state, cacheable for 1 s", &[], &[(200, &sale)], &[])["security"] =
        json!([]);
    let summary = "Buy: 201 for a new order, 200 for a repeated key, 202 for a place in line";
    let replies = [(200, &order), (201, &order), (202, &ticket)];
    let purchase = SchemaGenerator::default().into_root_schema_for::<bodies::Purchase>();
    document.add("post", "/orders", "buy", summary, &[&buyer, &key, &prefer], &replies, &[401, 409, 422, 429])["requestBody"] =
        json!({"required": false, "content": {"application/json": {"schema": purchase}}});
    let summary = format!("The caller's orders, {ORDERS_IN_PAGE} at a time");
    document.add("get", "/orders", "list_orders", &summary, &[&buyer, &after], &[(200, &orders)], &[401]);
    document.add("get", "/orders/{id}", "get_order", "One of the caller's orders", &[&buyer], &[(200, &order)], &[401]);
    document.add(
        "post",
        "/orders/{id}/cancel",
        "give_up",
        "Give up a held order",
        &[&buyer],
        &[(200, &order)],
        &[401, 409],
    );
    let replies = [(200, &order), (202, &ticket)];
    document.add(
        "get",
        "/tickets/{ticket}",
        "get_ticket",
        "A queued purchase's outcome",
        &[&buyer],
        &replies,
        &[401, 409, 422],
    );
}

fn shop(document: &mut Document) {
    let whole =
        |least: i64, most: i64| json!({"type": "integer", "format": "int64", "minimum": least, "maximum": most});
    let after = optional("query", "after", "The last seq that was read.", whole(0, i64::MAX));
    let most = format!(
        "The most events to return: {} unless given, and never over {}.",
        admin::DEFAULT_EVENTS,
        admin::MOST_EVENTS
    );
    let limit = optional("query", "limit", &most, whole(1, i64::MAX));
    let wait =
        optional("query", "wait", "Seconds to wait if there are none yet.", whole(0, admin::LONGEST_WAIT_SECONDS));
    let order = document.content::<bodies::Order<'_>>();
    let events = document.content::<bodies::Events<'_>>();
    let sale = document.content::<bodies::Sale<'_>>();

    document.add("post", "/orders/{id}/confirm", "confirm", "Confirm a live hold", &[], &[(200, &order)], &[401, 409]);
    document.add(
        "post",
        "/orders/{id}/cancel",
        "cancel",
        "Cancel a held or confirmed order",
        &[],
        &[(200, &order)],
        &[401, 409],
    );
    document.add(
        "get",
        "/events",
        "list_events",
        "Every creation and change",
        &[&after, &limit, &wait],
        &[(200, &events)],
        &[401],
    );
    document.add("post", "/pause", "pause", "Stop selling", &[], &[(200, &sale)], &[401]);
    document.add("post", "/resume", "resume", "Sell again", &[], &[(200, &sale)], &[401]);
}

fn optional(place: &str, name: &str, description: &str, schema: Value) -> Value {
    json!({"in": place, "name": name, "description": description, "schema": schema})
}

struct Document {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

impl Document {
    fn content<T: JsonSchema>(&mut self) -> Value {
        json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}})
    }

    /// Adds an operation under a sale. `refusals` are those beyond what any request can get.
    #[expect(clippy::too_many_arguments, reason = "it is one row of a table")]
    fn add(
        &mut self,
        method: &str,
        under_sale: &str,
        id: &str,
        summary: &str,
        parameters: &[&Value],
        replies: &[(u16, &Value)],
        refusals: &[u16],
    ) -> &mut Value {
        let path = format!("/v1/sales/{{sale}}{under_sale}");
        let in_path = path.split('/').filter_map(|segment| segment.strip_circumfix('{', '}'));
        let in_path =
            in_path.map(|name| json!({"in": "path", "name": name, "required": true, "schema": {"type": "string"}}));
        let parameters: Vec<_> = in_path.chain(parameters.iter().copied().cloned()).collect();
        let problem =
            json!({"application/problem+json": {"schema": self.schemas.subschema_for::<bodies::Problem<'_>>()}});
        let refusals = refusals.iter().chain(&[400, 404, 413, 503]).map(|status| (*status, &problem));
        let response = |(status, content): (u16, &Value)| {
            let description = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
            let mut response = json!({"description": description, "content": content});
            if matches!(status, 202 | 429 | 503) {
                response["headers"]["Retry-After"] = json!({"required": true, "schema": {"type": "integer"}});
            }
            if status == 202 {
                response["headers"]["Location"] = json!({"required": true, "schema": {"type": "string"}});
            }
            (status.to_string(), response)
        };
        let responses: Map<_, _> = replies.iter().copied().chain(refusals).map(response).collect();
        let operation = &mut self.paths.entry(path).or_insert(Value::Null)[method];
        *operation = json!({"operationId": id, "summary": summary, "parameters": parameters, "responses": responses});
        operation
    }
}
