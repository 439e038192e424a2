"""The habits of real services, by name: `SimulatedProvider(models, habits=[HABITS["ollama"]])`."""

from kbf.simulator.habits.layouts import LAYOUTS
from kbf.simulator.habits.refusals import REFUSALS
from kbf.simulator.habits.replies import REPLIES
from kbf.simulator.habits.thinking import THINKING
from kbf.simulator.habits.transport import TRANSPORT

HABITS = {habit.name: habit for habit in (*THINKING, *REFUSALS, *REPLIES, *TRANSPORT, *LAYOUTS)}
