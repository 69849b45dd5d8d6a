"""Draw the picture of a review in the README: python docs/images/draw_review.py [agent.npz]

Without a saved agent it trains the tutorial's network. It needs Chromium on the path.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
from PIL import Image
from playwright.sync_api import sync_playwright

import gridnoise_gym as gn
from gridnoise_gym.sb3 import VectorPPOAgent

ID = "PacmanNoisy-Mazes-v0"
GAME = {"size": (9, 9), "food": 3, "slip": 0.2, "obs_type": "egocentric"}
# This keeps the verdict, and the first row of the maps and of the decisions.
EXCERPT = """
body { margin: 0; padding: 0.2rem 1rem; max-width: none; }
body > :not(.finding, figure:has(.panels)), figcaption { display: none; }
.panels > :nth-child(n + 5) { display: none; }
figure { margin: 0.8rem 0; }
"""

training, unseen = gn.board_split(gym.make(ID, **GAME), training=10_000, test=50)
if len(sys.argv) > 1:
    agent = VectorPPOAgent.load(sys.argv[1])
else:
    envs = gym.make_vec(ID, 256, boards=training, autoreset_mode="SameStep", **GAME)
    agent = VectorPPOAgent(envs, seed=0).learn(2_000_000)
review = gn.review(agent, gym.make(ID, **GAME), unseen)
print(review.verdict)

picture = Path(__file__).with_name("review.png")
with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1056, "height": 100}, device_scale_factor=1.25)
    page.goto(review.write(Path(folder, "review.html")).as_uri())
    page.add_style_tag(content=EXCERPT)
    page.screenshot(path=picture, full_page=True)
Image.open(picture).quantize(256, dither=Image.Dither.NONE).save(picture, optimize=True)
