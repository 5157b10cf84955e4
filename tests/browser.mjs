// Looks at the status page for tooling.rs, which sells the rest of the stock once `seen` exists.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const [executablePath, url] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 360, height: 640 } });
const troubles = [];
page.on("pageerror", (error) => troubles.push(error.message));
page.on("console", (message) => message.type() === "error" && troubles.push(message.text()));
page.on("request", (request) => request.url().startsWith(url) || troubles.push(request.url()));
await page.goto(url);

const card = (name) => page.locator("article", { has: page.getByRole("heading", { name, exact: true }) });
await card("console").getByRole("img", { name: "4 of 10 sold" }).waitFor();
assert.match(await card("console").innerText(), /open.*group_commit: rate → commit/s);
assert.match(await card("<b>球鞋").innerText(), /scheduled\s+starts in 00:5\d:\d\d.*41\s+0 \/ 5/s);

writeFileSync("seen", "");
await card("console").getByText(/^sold_out\s*10/).waitFor();
assert.match(await card("console").innerText(), /sold out.*10 of 10 sold.*created\s+10/s);
assert.match(await card("console").locator(".sold-line").getAttribute("d"), /^M0,60.*L600,0$/);
assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);

const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
const light = await background();
await page.emulateMedia({ colorScheme: "dark" });
assert.notEqual(await background(), light);
assert.deepEqual(troubles, []);
await browser.close();
