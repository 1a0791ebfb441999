"""Uploading an export to the Hugging Face Hub, privately unless asked otherwise."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id

from litkiln.errors import UserError

# What an earlier export of another size may have left. transformers would load a stale single file before new shards.
WEIGHT_FILES = ["model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json", "model.gguf"]


def check_destination(repository: str, public: bool) -> None:
    try:
        validate_repo_id(repository)
    except HFValidationError as error:
        raise UserError(f"--push: {error}") from None
    if "/" not in repository:
        raise UserError(f"--push takes OWNER/NAME, not {repository}.")
    if not get_token():
        raise UserError("--push needs a token that may write. Run `hf auth login`, or set HF_TOKEN.")
    with hub_errors(f"Could not reach {repository}"):
        try:
            is_private = HfApi().model_info(repository).private
        except RepositoryNotFoundError:
            return
    # Asking for a private repository does nothing to one that exists.
    if not is_private and not public:
        raise UserError(f"{repository} exists and is public. Add --public to publish there, or name another.")


def push(folder: Path, repository: str, public: bool) -> str:
    """Upload `folder` in one commit, and return the repository's address."""
    api = HfApi()
    with hub_errors(f"The export is in {folder}, but the upload to {repository} failed"):
        address = api.create_repo(repository, private=not public, exist_ok=True)
        check_destination(repository, public)
        api.upload_folder(
            repo_id=repository,
            folder_path=folder,
            ignore_patterns=["export.json"],  # it names a folder of this machine
            delete_patterns=WEIGHT_FILES,
            commit_message="Upload a litkiln export",
        )
    return str(address)


@contextmanager
def hub_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, RuntimeError, ValueError) as error:
        raise UserError(f"{what}: {' '.join(str(error).split())}") from None
