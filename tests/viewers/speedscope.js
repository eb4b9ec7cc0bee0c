// speedscope.js FILE...: checks each against speedscope's schema, and gives the rows of the app's
// table of functions.
"use strict";
const { readFileSync } = require("fs");
const { pathToFileURL } = require("url");
const Ajv = require("ajv");

const release = (name) => require.resolve(`speedscope/dist/release/${name}`);
const validate = new Ajv({ strict: false }).compile(require(release("file-format-schema.json")));

require("./browser").drive(async (open, files) => {
  const tables = [];
  for (const file of files) {
    const data = JSON.parse(readFileSync(file, "utf8"));
    if (!validate(data)) throw new Error(`${file}: ${JSON.stringify(validate.errors)}`);
    if (validate({ ...data, profiles: [{ ...data.profiles[0], unit: "cycles" }] })) throw new Error("a lax schema");
    const page = await open(pathToFileURL(release("index.html")).href);
    await page.setInputFiles("input[type=file]", file);
    await page.getByText("Sandwich").click();
    await page.getByText("Symbol Name").waitFor();
    if (data.profiles[0].samples.length) await page.locator("tr:has(td)").first().waitFor();
    const cells = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()));
    tables.push(await page.locator("tr:has(td)").evaluateAll(cells));
  }
  return tables;
});
