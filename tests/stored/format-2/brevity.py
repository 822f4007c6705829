def score(problem, response):
    return -len(response)
