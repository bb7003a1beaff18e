"""Place each new web page in the region that will ask for it most."""

import attrs

from rlplug import Environment, setting
from rlplug_park import options

REGIONS, SITES = 8, 100


@attrs.frozen(kw_only=True)
class Options:
    ra_shuffle: bool = setting(True, "Visit the pages in a new order in each episode.")
    traces: options.Location = options.location(
        "A JSON file of pages, which may be gzipped, or a folder of them. None: synthetic."
    )
    eval_traces: options.Location = options.eval_traces()


card = Environment(
    summary="Place each new web page in one of eight regions.",
    options=Options,
    spaces="Dict(language, region_created, sites), Discrete(8)",
    baselines={"creating_region": "The region in which the page was created."},
)
