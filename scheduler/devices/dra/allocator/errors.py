"""Why a claim cannot be judged. The texts are shown to users."""


class AllocationError(ValueError):
    """The claim cannot be allocated until it, its class or a device changes."""


class MissingClassError(AllocationError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the DeviceClass {name} does not exist")
        self.name = name


class SearchLimitError(AllocationError):
    """The search on one node was given up. Another node may still serve the claim."""
