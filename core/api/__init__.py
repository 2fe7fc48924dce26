"""SPACE's own HTTP API, under /v1. Its routes are declared as `core.web.routing` describes.

routes/   the handlers, in a file for each subject. Their docstrings go into OpenAPI
plane     checks keys and parses URLs for all of them, and serves /metrics and the description
openapi   describes the API, from the routes' declarations and types
errors    maps the engine's errors to statuses and codes
streams   the responses that are streamed: server-sent events and downloads
"""
