"""A fake OpenStack with Keystone, Nova, Glance and Cinder. The official SDK drives it too."""

from lab.kube import Json

PROJECT = "5f1b0c7e9a2d4e6f8a1b3c5d7e9f0a2b"
REGION = "RegionOne"
NETWORK = "3c1e5a70-9b2d-4f68-8a41-7d0c6e2b5f93"
ZONES = ["az1", "az2"]
# Services cap their pages, whatever a client asks for. This cap makes every listing page.
PAGE_SIZE = 2


class OpenStackError(Exception):
    """An error reply. Nova names the kind of error in the one key of its body."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def body(self) -> Json:
        kinds = {
            400: "badRequest",
            403: "forbidden",
            404: "itemNotFound",
            409: "conflictingRequest",
        }
        return {kinds.get(self.status, "error"): {"code": self.status, "message": str(self)}}


def page(key: str, items: list[Json], query: dict[str, str], url: str) -> Json:
    """Returns the page after the query's marker. Like Nova, it links on from any full page."""
    ids = [item["id"] for item in items]
    if (marker := query.get("marker")) and marker not in ids:
        raise OpenStackError(400, f"marker [{marker}] not found")
    rest = items[ids.index(marker) + 1 :] if marker else items
    shown = [item for item in rest if item.get("status") != "DELETED"][:PAGE_SIZE]
    if len(shown) < PAGE_SIZE:
        return {key: shown}
    return {
        key: shown,
        f"{key}_links": [{"rel": "next", "href": f"{url}?marker={shown[-1]['id']}"}],
    }
