"""Meta-World's own environment, with nothing of cil's around it."""


def metaworld_scene(task: str, seed: int):
    """The environment, and its first observation in the scene that cil makes of this seed."""
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS

    env = ALL_V3_ENVIRONMENTS[task]()
    env._set_task_called, env._partially_observable = True, False
    del env.sawyer_observation_space
    env.seeded_rand_vec, env._freeze_rand_vec = True, False
    env.seed(seed)
    env.reset_model()
    env._freeze_rand_vec = True
    return env, env.reset()[0]


def metaworld_rate(task: str, agent, episodes: int = 50, see=lambda env: {}) -> float:
    """`see` gives further arguments for `agent.act`."""
    solved = 0
    for seed in range(episodes):
        (env, observation), info, truncated = metaworld_scene(task, seed), {"success": 0}, False
        agent.reset()
        while not (truncated or info["success"]):
            observation, _, _, truncated, info = env.step(agent.act(observation, **see(env)))
        solved += info["success"]
    return solved / episodes
