import json
import runpy

import jsonschema

from support.cli import SCHEMAS


def test_the_derived_schemas_are_current():
    for name, schema in runpy.run_path(str(SCHEMAS.parents[1] / "scripts/make_schemas.py"))["schemas"]().items():
        jsonschema.Draft202012Validator.check_schema(schema)
        stored = json.loads((SCHEMAS / f"{name}.json").read_bytes())
        assert stored == json.loads(json.dumps(schema)), f"{name}.json is stale: run scripts/generate.py"
