"""`upload_bundle` of the public API. Unlike the rest of this package, it needs no torch."""

import os

from mt_dist.inference.models import find_bundle
from mt_dist.storage.hub import HubName
from mt_dist.storage.hub_upload import UploadResult, publish_bundle


def upload_bundle(
    bundle: str | os.PathLike[str], name: str, *, public: bool = False
) -> UploadResult:
    """Publish a bundle as `hf:OWNER/NAME[@BRANCH]`. `public` must match an existing repository."""
    hub_name = HubName.parse(name)
    return publish_bundle(find_bundle(os.fspath(bundle)), hub_name, public)
