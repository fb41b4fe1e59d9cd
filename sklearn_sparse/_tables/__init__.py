"""A model under the Gaussian prior for a table with holes, fitted in closed form."""
