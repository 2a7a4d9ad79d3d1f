// Changes one product's stock in a running shop.

const [product, stock, shopUrl = "http://127.0.0.1:3000"] = process.argv.slice(2);
if (stock === undefined) {
  console.error("Usage: node examples/shop/set-stock.js PRODUCT STOCK [SHOP_URL]");
  process.exit(2);
}

try {
  const url = new URL(`/api/stock?${new URLSearchParams({ product, stock })}`, shopUrl);
  const response = await fetch(url, { method: "PUT" });
  const answer = await response.json();
  if (response.ok) console.log(`${answer.name}: ${answer.stock} in stock`);
  else console.error(answer.message);
  process.exitCode = response.ok ? 0 : 1;
} catch (error) {
  console.error(`Is the shop running at ${shopUrl}? ${error}`);
  process.exitCode = 1;
}
