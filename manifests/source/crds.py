"""CustomResourceDefinitions, derived from the typed objects so that the two cannot disagree."""

import inspect
from typing import Any

from msgspec import inspect as types

from manifests.source.common import cluster_object
from pyroclast.api.custom import CUSTOM_RESOURCES
from pyroclast.api.endpoint import SCHEDULER_ENDPOINTS
from pyroclast.api.meta import Column, Json, ObjectMeta, Resource

_NUMBER = r"([0-9]+\.?[0-9]*|\.[0-9]+)"
_QUANTITY: Json = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "pattern": rf"^[+-]?{_NUMBER}([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
    "x-kubernetes-int-or-string": True,
}
_FREE_FORM: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_SCALARS: dict[type[types.Type], Json] = {
    types.StrType: {"type": "string"},
    types.BoolType: {"type": "boolean"},
    types.IntType: {"type": "integer", "format": "int32"},
    types.FloatType: {"type": "number"},
    types.DateTimeType: {"type": "string", "format": "date-time"},
}


def definitions() -> list[Json]:
    return [definition(resource) for resource in (*CUSTOM_RESOURCES, SCHEDULER_ENDPOINTS)]


def definition(resource: Resource[Any]) -> Json:
    version: Json = {"name": resource.version, "served": True, "storage": True}
    if resource.columns:
        version["additionalPrinterColumns"] = [_column(column) for column in resource.columns]
    if resource.status_subresource:
        version["subresources"] = {"status": {}}
    version["schema"] = {"openAPIV3Schema": _root_schema(resource)}
    names: Json = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
    }
    if resource.short_names:
        names["shortNames"] = list(resource.short_names)
    spec = {
        "group": resource.group,
        "names": names,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "versions": [version],
    }
    name = f"{resource.plural}.{resource.group}"
    return cluster_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def schema(kind: types.Type) -> Json:
    """The structural schema of a type."""
    match kind:
        case types.Metadata():
            return schema(kind.type) | (kind.extra_json_schema or {})
        case types.UnionType():
            return _union_schema(kind)
        case types.StructType():
            return _struct_schema(kind)
        case types.ListType():
            return {"type": "array", "items": schema(kind.item_type)}
        case types.DictType(value_type=types.AnyType()):
            return dict(_FREE_FORM)
        case types.DictType():
            return {"type": "object", "additionalProperties": schema(kind.value_type)}
    if type(kind) not in _SCALARS:
        raise TypeError(f"a CRD cannot describe {kind}")
    return dict(_SCALARS[type(kind)])


def _column(column: Column) -> Json:
    shown = {"name": column.name, "type": column.type, "jsonPath": column.json_path}
    return shown | ({"priority": 1} if column.wide else {})


def _root_schema(resource: Resource[Any]) -> Json:
    root = schema(types.type_info(resource.model))
    header = {
        "apiVersion": {"type": "string", "description": f"Always {resource.api_version}."},
        "kind": {"type": "string", "description": f"Always {resource.kind}."},
        "metadata": {"type": "object"},  # the API server allows nothing more here
    }
    fields = {name: field for name, field in root["properties"].items() if name not in header}
    description = inspect.cleandoc(resource.model.__doc__ or "")
    return {"description": description, **root, "properties": header | fields}


def _union_schema(union: types.UnionType) -> Json:
    members = [each for each in union.types if not isinstance(each, types.NoneType)]
    if len(members) == 1:
        return schema(members[0])
    kinds = {type(each) for each in members}
    if kinds == {types.StrType, types.IntType, types.FloatType}:
        return dict(_QUANTITY)
    if kinds == {types.StrType, types.IntType}:
        return {"x-kubernetes-int-or-string": True}
    raise TypeError(f"a CRD cannot describe {union}")


def _struct_schema(struct: types.StructType) -> Json:
    if struct.cls is ObjectMeta:
        return dict(_FREE_FORM)
    properties = {field.encode_name: schema(field.type) for field in struct.fields}
    required = [field.encode_name for field in struct.fields if _is_required(field.type)]
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


def _is_required(kind: types.Type) -> bool:
    return isinstance(kind, types.Metadata) and bool((kind.extra or {}).get("required"))
