"""A plan's resource instances, and the configuration that each comes from."""

from collections import defaultdict
from typing import Any

from .changes import InstanceKey, ModulePath, ResourceChange, all_instances, prior_instances


class TerraformPlan:
    def __init__(self, document: dict[str, Any], prefix: str = "", prior: bool = False) -> None:
        """With `prior`, this is the plan that would leave everything as it is now."""
        self.prefix = prefix
        self.variables: dict[str, Any] = document.get("variables") or {}
        configuration = document.get("configuration") or {}
        self.providers: dict[str, Any] = configuration.get("provider_config") or {}
        self._root: dict[str, Any] = configuration.get("root_module") or {}
        self._configurations: dict[ModulePath, dict[str, Any]] = {}
        if prior:
            self.instances = prior_instances(document, prefix)
        else:
            self.instances = all_instances(document, prefix)
        # These entries say what was changed by hand since the last apply.
        self.drift = {entry["address"]: entry for entry in document.get("resource_drift") or ()}

        # `blocks` has the instances that will exist, by module instance, block and key.
        self.blocks: dict[ModulePath, dict[str, dict[InstanceKey, ResourceChange]]] = defaultdict(dict)
        # `calls` has the instances of each module call, indexed in the same way.
        self.calls: dict[ModulePath, dict[str, dict[InstanceKey, ModulePath]]] = defaultdict(dict)
        for instance in self.instances:
            if instance.after is not None:
                self._index(instance)

    def _index(self, instance: ResourceChange) -> None:
        path = instance.module_path
        self.blocks[path].setdefault(instance.block, {})[instance.key] = instance
        for depth, (name, key) in enumerate(path):
            self.calls[path[:depth]].setdefault(name, {})[key] = path[: depth + 1]

    def call(self, module_path: ModulePath) -> dict[str, Any]:
        """The `module` block that makes a module instance."""
        call: dict[str, Any] = {"module": self._root}
        for name, _ in module_path:
            call = call.get("module", {}).get("module_calls", {}).get(name, {})
        return call

    def block_addresses(self) -> list[str]:
        """The address of every `resource` and `data` block, including those with no instances."""
        addresses = []
        waiting = [("", self._root)]
        while waiting:
            prefix, module = waiting.pop()
            for block in module.get("resources", ()):
                addresses.append(prefix + block["address"])
            for name, call in module.get("module_calls", {}).items():
                waiting.append((f"{prefix}module.{name}.", call.get("module") or {}))
        return addresses

    def configuration(self, instance: ResourceChange) -> dict[str, Any] | None:
        """The `resource` or `data` block that makes an instance."""
        path = instance.module_path
        if path not in self._configurations:
            module = self.call(path).get("module") or {}
            self._configurations[path] = {block["address"]: block for block in module.get("resources", ())}
        return self._configurations[path].get(instance.block)
