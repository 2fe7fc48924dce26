"""A web page of any origin may call the API and envd: their credentials are never cookies."""

RESPONSE = {"access-control-allow-origin": "*", "access-control-expose-headers": "*"}
PREFLIGHT = {
    "access-control-allow-methods": "GET, HEAD, POST, PUT, PATCH, DELETE",
    "access-control-allow-headers": "*, authorization",
    "access-control-max-age": "7200",
}
