"""The reasons for refusing a request, each with its HTTP status."""


class Refusal(Exception):
    status: int


class BadInput(Refusal):
    status = 400


class NoSuchContext(Refusal):
    status = 404


class TooMany(Refusal):
    status = 429


class KernelFailed(Refusal):
    status = 500
