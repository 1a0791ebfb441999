"""Personal details and credentials."""

import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from datatrove.data import Document

from prepare.curate.step import Step, Verdict

_BYTE = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
# A group's name is its mask. No pattern can start inside a run of its own characters, so a long run takes linear time.
PII = re.compile(
    r"(?P<EMAIL_ADDRESS>(?<![\w.%+-])[\w.%+-]++@(?:[^\W_][\w-]*+\.)+[^\W\d_]{2,})"
    rf"|(?P<IP_ADDRESS>(?<!\w)(?<!\d\.)(?:{_BYTE}\.){{3}}{_BYTE}(?!\w|\.\d))"
    r"|(?P<PHONE_NUMBER>"  # North American, or with a country code
    r"(?<![\w/=])(?<!\d[.-])(?:\+?1[-. ]?)?(?:\(\d{3}\)[-. ]?|\d{3}[-. ]?)\d{3}[-. ]?\d{4}(?!\w|[.-]\d)"
    r"|(?<![\w+])\+[1-9](?:[-. ()]{0,2}\d){9,14}(?!\w))"
)
_MAYBE_PII = re.compile(r"@|\d\.\d|\d\d\d|\+\d")

# detect-secrets' patterns for credentials that have a shape of their own. Its entropy and keyword checks fire on
# hashes and examples, and its scanner can send what it finds to the issuer to be verified, so only these are used.
DETECTORS = (
    "aws.AWSKeyDetector",
    "azure_storage_key.AzureStorageKeyDetector",
    "discord.DiscordBotTokenDetector",
    "github_token.GitHubTokenDetector",
    "gitlab_token.GitLabTokenDetector",
    "mailchimp.MailchimpDetector",
    "openai.OpenAIDetector",
    "private_key.PrivateKeyDetector",
    "pypi_token.PypiTokenDetector",
    "sendgrid.SendGridDetector",
    "slack.SlackDetector",
    "square_oauth.SquareOAuthDetector",
    "stripe.StripeDetector",
)


def mask(text: str) -> tuple[str, int]:
    """The text with OLMo's masks in place of e-mail addresses, IPv4 addresses and phone numbers, and their count."""
    return PII.subn(lambda found: f"|||{found.lastgroup}|||", text) if _MAYBE_PII.search(text) else (text, 0)


def has_secret(text: str) -> bool:
    return any(pattern.search(text) for pattern in _secret_patterns())


@cache
def _secret_patterns() -> list[re.Pattern[str]]:
    detectors = (name.split(".") for name in DETECTORS)
    return [
        pattern
        for module, detector in detectors
        for pattern in getattr(import_module(f"detect_secrets.plugins.{module}"), detector)().denylist
    ]


@dataclass
class Pii(Step):
    most: int = 5  # a document with more is removed

    def filter(self, doc: Document) -> Verdict:
        masked, count = mask(doc.text)
        if count > self.most:
            return False, "too much personal information"
        doc.text = masked
        return True


@dataclass
class Secrets(Step):
    def filter(self, doc: Document) -> Verdict:
        return (False, "credential") if has_secret(doc.text) else True
