"""Time one workload in a peer library: `peer.py LIBRARY WORKLOAD`. Prints steps a second.

It runs in the peers' own environment, where rlplug is not installed.
"""

import importlib
import sys
import time

from stable_baselines3.common.env_util import make_vec_env
from workloads import WORKLOADS

library, workload = importlib.import_module(sys.argv[1]), WORKLOADS[sys.argv[2]]
envs = make_vec_env(workload.env, workload.settings.get("num_envs", 1), seed=0)
model = getattr(library, workload.algo.upper())("MlpPolicy", envs, seed=0, **workload.peer_settings)
model.learn(workload.warmup)
before, start = model.num_timesteps, time.perf_counter()
model.learn(workload.steps // 3, reset_num_timesteps=False)
print((model.num_timesteps - before) / (time.perf_counter() - start))
